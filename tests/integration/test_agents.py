"""Each real agent against a mock API, through its profile's relay and nothing else."""

import json
import re

import pytest

from harness import CLIENTS
from servers import Web, serve

ANSWER = "the mock answers"


def claude_events():
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": ANSWER}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]


def codex_events():
    item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": ANSWER}]}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def gemini_events():
    return [{"candidates": [{"content": {"role": "model", "parts": [{"text": ANSWER}]}, "finishReason": "STOP"}]}]


@pytest.mark.parametrize(
    "agent, variable, header, events, arguments",
    [
        ("claude", "ANTHROPIC_API_KEY", "x-api-key", claude_events, ["-p", "hello"]),
        ("codex", "OPENAI_API_KEY", "Authorization", codex_events, ["exec", "hello"]),
        (
            "gemini",
            "GEMINI_API_KEY",
            "x-goog-api-key",
            gemini_events,
            ["--skip-trust", "-m", "gemini-2.5-flash", "-p", "hello"],
        ),
    ],
    ids=["claude", "codex", "gemini"],
)
def test_the_agent_works_through_its_relay(repo, agent, variable, header, events, arguments):
    class Api(Web):
        def answer(self):
            stream = "".join(
                (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
                for event in events()
            )
            self.reply(stream.encode(), Content_Type="text/event-stream")

    api = serve(repo, Api, "127.0.0.1")
    assert not repo.plan("-p", agent)["network"]["relays"]
    repo.env[variable] = "fake-key"
    # The built-in profile, with only its upstream changed.
    text = repo.hutch("profiles", agent).stdout
    repo.profile("mock", re.sub(r'upstream = "https://[^/"]+', f'upstream = "http://127.0.0.1:{api.port}', text))
    result = repo.hutch(
        "run", "-p", "mock", "--deny", "*", "--ro", CLIENTS, "--timeout", "100s", CLIENTS / ".bin" / agent, *arguments
    )
    assert ANSWER in result.stdout
    assert api.requests and all(request[2][header].endswith("fake-key") for request in api.requests)
    assert repo.out(f"ls -A ~/.{agent}", "-p", agent) and not repo.path(f"~/.{agent}").exists()
