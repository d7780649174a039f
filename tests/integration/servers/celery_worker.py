from pathlib import Path

from tests.integration.servers import service
from tests.integration.servers.tasks import application

app = application(Path.cwd())


@app.task(name="answer")
def answer(number):
    service.answer(number)
    Path(f"done-{number}").touch()
