"""A mock of the model APIs. Told `run: COMMAND`, `fetch: URL` or `write: PATH`, it calls the agent's tool for that."""

import json
import re

from servers import Web

ANSWER = "the mock answers"


def next_step(turns):
    """The last order in the conversation as (kind, text), or None if a tool has answered since."""
    for turn in reversed(turns):
        text = json.dumps(turn)
        if re.search(r'"(tool_result|\w+_call_output|functionResponse|tool_call_id)"', text):
            return None
        if orders := re.findall(r"\b(run|fetch|write): ([\w ./:-]+)", text):
            return orders[-1]
    return None


def claude_events(request):
    tools = {tool["name"] for tool in request.get("tools", [])} & {"Bash", "bash"}
    step = next_step(request["messages"]) if tools else None
    if step:
        block = {"type": "tool_use", "id": f"toolu_{len(request['messages'])}", "name": min(tools), "input": {}}
        given = {"command": step[1], "description": "Run it"}
        if step[0] == "fetch":
            block["name"], given = "WebFetch", {"url": step[1], "prompt": "Read it"}
        if step[0] == "write":
            block["name"], given = "Write", {"file_path": step[1], "content": "written\n"}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"m{len(request['messages'])}", "type": "message", "role": "assistant", "content": []}
    return [
        {"type": "message_start", "message": {**message, "model": request["model"], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if step else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def codex_events(request):
    step = next_step(request["input"])
    call = {"call_id": f"call{len(request['input'])}"}
    if not step:
        item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": ANSWER}]}
    else:
        # After this time, whose default is 10 s, the turn goes on without the command.
        arguments = {"cmd": step[1], "login": False, "yield_time_ms": 30_000}
        if "commit" in step[1]:  # Codex's own sandbox keeps .git read-only, so a model has to ask.
            arguments.update(sandbox_permissions="require_escalated", justification="To commit")
        if any(tool.get("name") == "exec_command" for tool in request.get("tools", [])):
            item = {"type": "function_call", "name": "exec_command", "arguments": json.dumps(arguments), **call}
        else:
            script = '// @exec: {"yield_time_ms": 60000}\n'
            script += f"text(JSON.stringify(await tools.exec_command({json.dumps(arguments)})))"
            item = {"type": "custom_tool_call", "name": "exec", "input": script, **call}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def gemini_events(request):
    step = next_step(request["contents"]) if "run_shell_command" in json.dumps(request.get("tools")) else None
    part = {"text": ANSWER}
    if step and step[0] == "run":
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": step[1]}}}
    elif step:
        part = {"functionCall": {"name": "web_fetch", "args": {"url": step[1], "prompt": f"Read {step[1]}"}}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def chat_events(request):
    step = next_step(request["messages"]) if request.get("tools") else None
    delta = {"role": "assistant", "content": ANSWER}
    if step:
        call = {"name": "run_shell_command", "arguments": json.dumps({"command": step[1], "is_background": False})}
        delta = {"role": "assistant", "tool_calls": [{"index": 0, "id": "c", "type": "function", "function": call}]}
    finish = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if step else "stop"}
    return [{"id": "c", "choices": [choice]} for choice in ({"index": 0, "delta": delta}, finish)]


class Model(Web):
    def answer(self):
        path = self.path.partition("?")[0]
        ways = {
            "/messages": claude_events,
            "/responses": codex_events,
            ":streamGenerateContent": gemini_events,
            "/chat/completions": chat_events,
        }
        events = next((way(json.loads(self.body)) for ending, way in ways.items() if path.endswith(ending)), None)
        if events is None:
            whole = gemini_events({"contents": []})[0] if path.endswith(":generateContent") else {"input_tokens": 1}
            self.reply(json.dumps(whole).encode(), Content_Type="application/json")
            return
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        self.reply(stream.encode(), Content_Type="text/event-stream")
