"""Calls a gateway with OpenAI's and Anthropic's own clients, each call with its own key, and prints what they saw."""

import json
import sys

import anthropic
import openai
from openai.types.chat import ChatCompletionUserMessageParam

URL = sys.argv[1]


def client(key: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{URL}/v1", api_key=key, timeout=30)


def ask(text: str) -> list[ChatCompletionUserMessageParam]:
    return [{"role": "user", "content": text}]


def refusal(key: str, max_tokens: int) -> dict[str, object]:
    try:
        client(key).with_options(max_retries=int(key == "hopeless")).chat.completions.create(
            model="m", messages=ask("hi"), max_tokens=max_tokens
        )
    except openai.RateLimitError as error:
        return {
            "code": error.code,
            "text": str(error),
            "retries": error.response.request.headers["x-stainless-retry-count"],
            "headers": dict(error.response.headers),
        }
    raise AssertionError("it passed")


def main() -> None:
    whole = client("whole").chat.completions.create(model="m", messages=ask("长" * 2_000_000))
    stream = client("stream").chat.completions.create(
        model="m", messages=ask("hi"), max_tokens=20, stream=True, stream_options={"include_usage": True}
    )
    streamed = "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)
    list(client("silent").chat.completions.create(model="m", messages=ask("hi"), max_tokens=0, stream=True))
    models = [model.id for model in client("models").models.list()]
    other = anthropic.Anthropic(base_url=URL, api_key="anthropic", timeout=30)
    with other.messages.stream(model="m", max_tokens=20, messages=[{"role": "user", "content": "hi"}]) as events:
        output_tokens = events.get_final_message().usage.output_tokens
    seen = {
        "whole": whole.choices[0].message.content,
        "streamed": streamed,
        "models": models,
        "output_tokens": output_tokens,
        "spent": refusal("whole", 99_000),
        "hopeless": refusal("hopeless", 200_000),
    }
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
