"""Mask names and addresses too. Usage: python examples/presidio_redactor.py [spaCy model]"""

import sys

from agent_capture.redactors import Presidio

model = sys.argv[1] if len(sys.argv) > 1 else "en_core_web_lg"

redactor = Presidio(model)  # pass it to install(redactor=...)
print(redactor.text("I am Maria Garcia, of 12 Baker Street, London. Write to maria@example.com."))
# I am <PERSON_1>, of <LOCATION_1>, <LOCATION_2>. Write to <EMAIL_1>.
