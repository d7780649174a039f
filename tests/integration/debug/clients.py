"""Each real client behind one pair of calls. `limit` stops reading a stream after that many events."""

from contextlib import aclosing, closing
from itertools import islice

import anthropic
import openai
from google import genai

KEY = "sk-SECRET-KEY"
QUERY = {"key": KEY}


class Client:
    def __init__(self, url):
        self.url = url

    def call(self, prompt, stream=False, limit=None):
        with self.connect(False) as client:
            result = self.create(client, prompt, stream)
            if stream:
                with closing(result):
                    list(islice(result, limit))

    async def acall(self, prompt, stream=False, limit=None):
        async with self.connect(True) as client:
            result = await self.create(client, prompt, stream)
            if stream:
                async with aclosing(result) if hasattr(result, "asend") else result:
                    count = 0
                    async for _ in result:
                        if (count := count + 1) == limit:
                            break


class Chat(Client):
    def connect(self, asynchronous):
        kind = openai.AsyncOpenAI if asynchronous else openai.OpenAI
        return kind(base_url=f"{self.url}/v1", api_key=KEY, default_query=QUERY)

    def create(self, client, prompt, stream):
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}], stream=stream)


class Responses(Chat):
    def create(self, client, prompt, stream):
        return client.responses.create(model="m", input=prompt, stream=stream)


class Anthropic(Client):
    def connect(self, asynchronous):
        kind = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
        return kind(base_url=self.url, api_key=KEY, default_query=QUERY)

    def create(self, client, prompt, stream):
        messages = [{"role": "user", "content": prompt}]
        return client.messages.create(model="m", max_tokens=9, messages=messages, stream=stream)


class Gemini(Client):
    def connect(self, asynchronous):
        options = {"base_url": self.url, "retry_options": {"attempts": 2, "initial_delay": 0.01, "jitter": 0.01}}
        self._client = genai.Client(api_key=KEY, vertexai=False, http_options=options)
        return self._client.aio if asynchronous else self._client

    def create(self, client, prompt, stream):
        create = client.models.generate_content_stream if stream else client.models.generate_content
        return create(model="m", contents=prompt)


class Bedrock(Anthropic):
    def connect(self, asynchronous):
        kind = anthropic.AsyncAnthropicBedrock if asynchronous else anthropic.AnthropicBedrock
        return kind(base_url=self.url, api_key=KEY, aws_region="us-east-1")


class Interactions(Gemini):
    def create(self, client, prompt, stream):
        return client.interactions.create(model="m", input=prompt, stream=stream)


class Completions(Chat):
    def create(self, client, prompt, stream):
        return client.completions.create(model="m", prompt=prompt, stream=stream)


CLIENTS = [Chat, Responses, Anthropic, Gemini]
FURTHER_CLIENTS = [Bedrock, Interactions, Completions]
