"""One confined `claude -p` process, serving one transcript."""

import asyncio
import json
import logging
import secrets
from base64 import b64encode
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    ClaudeSDKError,
    HookContext,
    HookInput,
    HookJSONOutput,
    HookMatcher,
    ResultMessage,
    SdkMcpTool,
    create_sdk_mcp_server,
)
from claude_agent_sdk.types import EffortLevel

from neural_bridge.children import Children
from neural_bridge.engine import failures, skills
from neural_bridge.engine.guard import Guard
from neural_bridge.engine.login import cli_path
from neural_bridge.engine.pipes import Pipes
from neural_bridge.engine.stream import Stream
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.home import Home
from neural_bridge.markdown import printable
from neural_bridge.model import TO_OWNER, Media
from neural_bridge.model.turn import Answer, Checkpoint, Lookup, Prompt, Tokens, ToolUse, Watcher

log = logging.getLogger(__name__)
# The SDK logs as errors the exits that `answer` raises with their reason.
logging.getLogger("claude_agent_sdk").setLevel(logging.CRITICAL)

_MAX_STEPS = 60
_START_SECONDS = 10
_FORM_TOOL = "StructuredOutput"
_SETTINGS = {"disableAllHooks": True, "disableSkillShellExecution": True, "disableBundledSkills": True}


class Process:
    def __init__(
        self,
        prompt: Prompt,
        home: Home,
        guard: Guard,
        env: Mapping[str, str],
        lookups: Sequence[Lookup],
        children: Children,
    ) -> None:
        self._prompt = prompt
        self._agent = prompt.agent
        self._checkpoint = prompt.checkpoint
        self._guard = guard
        self._watcher: Watcher | None = None
        self._allowed: dict[str, ToolUse] = {}
        # In a file, because other users of the machine can read a command line. In one of its own, because
        # `claude` reads it a moment later, and another turn's may hold private notes.
        self._system = home.run / f"{secrets.token_hex(8)}.prompt"
        self._system.write_text(prompt.system, "utf-8")
        options = self._options(home, lookups)
        self._pipes = Pipes(options, env, children)
        # Named only now: on the command line the SDK would also allow these skills, behind the guard's back.
        options.skills = [f"{skills.PLUGIN}:{name}" for name in guard.skills]
        self._client = ClaudeSDKClient(options, self._pipes)

    def serves(self, prompt: Prompt) -> bool:
        """Whether this process is alive and stands exactly where the prompt continues."""
        ours = (self._agent, self._prompt.system, self._prompt.form, self._checkpoint)
        theirs = (prompt.agent, prompt.system, prompt.form, prompt.checkpoint)
        same_tools = (self._prompt.lookups, self._prompt.connectors) == (prompt.lookups, prompt.connectors)
        return self._pipes.is_ready() and ours == theirs and same_tools

    @property
    def session(self) -> str:
        return self._pipes.session

    def kill(self) -> None:
        self._pipes.kill()

    async def start(self) -> bool:
        """Ahead of its turn. Returns whether that worked; if not, the turn's own process will tell why."""
        try:
            async with asyncio.timeout(_START_SECONDS):
                if not self._pipes.started:
                    await self._client.connect()
        except (ClaudeSDKError, TimeoutError):
            return False
        return True

    async def answer(self, prompt: Prompt, watcher: Watcher, stall_timeout: float) -> Answer:
        """After any exception but Overtaken it must be closed: it would give this answer to the next turn."""
        stream = Stream(
            watcher, lambda listed: self._guard.strays(listed ^ ({_FORM_TOOL} if prompt.form else set()))
        )
        self._prompt = prompt
        self._watcher, self._pipes.patience, self._pipes.last_result = watcher, 0, {}
        try:
            result = await self._converse(prompt, watcher, stream, stall_timeout)
        except TimeoutError as error:
            raise Retryable(f"Claude went silent for {stall_timeout:g} seconds.") from error
        except ClaudeSDKError as error:
            if self._pipes.last_result.get("is_error"):
                raise self._failure(stream) from error
            raise failures.from_exit(self._pipes.last_complaint) from error
        finally:
            self._watcher = None
            self._allowed.clear()
        out_of_steps = result.subtype == "error_max_turns"
        if result.is_error and not out_of_steps:
            raise self._failure(stream)
        self._pipes.patience = 3
        self._checkpoint = Checkpoint(result.session_id, stream.last_message, stream.tokens)
        used = defaultdict(int, result.usage or {})
        new = used["input_tokens"] + used["cache_creation_input_tokens"]
        tokens = Tokens(new, used["cache_read_input_tokens"], used["output_tokens"])
        return Answer(
            printable(stream.text),
            self._checkpoint,
            out_of_steps,
            tokens,
            _printable(result.structured_output),
        )

    async def close(self) -> None:
        await self._client.disconnect()
        await self._pipes.close()
        self._system.unlink(missing_ok=True)

    async def _converse(
        self, prompt: Prompt, watcher: Watcher, stream: Stream, stall_timeout: float
    ) -> ResultMessage:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(stall_timeout) as stall:
            if not self._pipes.started:
                await self._client.connect()
                watcher.waited()
            await self._client.query(_with_media(prompt) if prompt.media else prompt.text)
            async for message in self._client.receive_response():
                stall.reschedule(loop.time() + stall_timeout)
                stream.feed(message)
                if isinstance(message, ResultMessage):
                    return message
        raise ClaudeSDKError("no result")

    def _failure(self, stream: Stream) -> Exception:
        return failures.from_result(self._pipes.last_result, stream.error_kind, stream.resets_at, self._agent)

    def _options(self, home: Home, lookups: Sequence[Lookup]) -> ClaudeAgentOptions:
        agent, checkpoint, form = self._agent, self._checkpoint, self._prompt.form
        servers = defaultdict(list)
        for lookup in lookups:
            servers[lookup.server].append(self._tool(lookup))
        plugins = [skills.plugin(home)] if self._guard.skills else []
        return ClaudeAgentOptions(
            cli_path=cli_path(),
            cwd=home.workspace,
            add_dirs=[
                home.knowledge,
                *(folder.path for folder in agent.folders),
                *plugins,
                *self._guard.skills.values(),
            ],
            plugins=[{"type": "local", "path": str(plugin)} for plugin in plugins],
            model=agent.model,
            fallback_model="sonnet" if "opus" in agent.model else None,
            effort=cast(EffortLevel, agent.effort),
            resume=checkpoint.session if checkpoint else None,
            resume_session_at=checkpoint.message or None if checkpoint else None,
            system_prompt={"type": "file", "path": str(self._system)},
            # `tools` decides what exists. Nothing is allowed beforehand, so only the guard grants a call.
            tools=self._guard.built_in,
            disallowed_tools=["Bash"],
            permission_mode="dontAsk",
            hooks={
                "PreToolUse": [HookMatcher(hooks=[self._ask_guard], timeout=30, on_failure="block")],
                "PostToolUse": [HookMatcher(hooks=[self._tell_watcher], timeout=600)],
                "PostToolUseFailure": [HookMatcher("mcp__.*", [self._tell_failure])],
            },
            mcp_servers={name: create_sdk_mcp_server(name, tools=tools) for name, tools in servers.items()},
            strict_mcp_config=not self._prompt.connectors,
            setting_sources=[],
            settings=json.dumps({**_SETTINGS, "permissions": {"deny": self._guard.deny_rules()}}),
            # Or the CLI would run a leading /command and inline any @path.
            verbatim_prompts=True,
            include_partial_messages=True,
            max_turns=_MAX_STEPS,
            output_format={"type": "json_schema", "schema": json.loads(form)} if form else None,
            extra_args={"print": None, "restricted": None, "system-prompt-snapshot": "off"}
            # No conversation, so nothing will resume it.
            | ({"no-session-persistence": None} if self._prompt.conversation == TO_OWNER else {}),
        )

    async def _ask_guard(self, call: HookInput, _id: str | None, _context: HookContext) -> HookJSONOutput:
        assert call["hook_event_name"] == "PreToolUse"
        try:
            assert self._watcher
            use = ToolUse(call["tool_name"], call["tool_input"])
            if use.tool != _FORM_TOOL:
                use = await self._guard.check(use.tool, use.arguments, self._watcher)
            self._allowed[call["tool_use_id"]] = use
        except Fixable as refusal:
            reason = str(refusal)
        except Exception:
            log.exception("The guard failed on %r", call["tool_name"])
            reason = "The call could not be checked, so it was refused."
        else:
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
        return {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": reason,
            }
        }

    async def _tell_watcher(self, call: HookInput, _id: str | None, _context: HookContext) -> HookJSONOutput:
        assert call["hook_event_name"] == "PostToolUse"
        try:
            assert self._watcher
            use = self._allowed.pop(call["tool_use_id"])
            await self._watcher.returned(use, _bearing(use, call["tool_response"]))
        except Exception:
            # No hook can take a result back, and the model must not act on one that has no labels.
            log.exception("The result of %r could not be labelled", call["tool_name"])
            self._pipes.kill()
        return {}

    async def _tell_failure(self, call: HookInput, _id: str | None, _context: HookContext) -> HookJSONOutput:
        assert call["hook_event_name"] == "PostToolUseFailure"
        if (
            self._watcher
            and not call.get("is_interrupt")
            and (use := self._allowed.pop(call["tool_use_id"], None))
        ):
            await self._watcher.returned(replace(use, failed=True), call["error"])
        return {}

    def _tool(self, lookup: Lookup) -> SdkMcpTool[Any]:
        async def read(arguments: dict[str, Any]) -> dict[str, Any]:
            try:
                reading = await lookup.read(self._prompt, arguments)
            except (Fixable, Retryable) as error:
                return {"content": [{"type": "text", "text": str(error)}], "is_error": True}
            assert self._watcher
            self._watcher.read(reading)
            return {"content": [{"type": "text", "text": printable(reading.text)}]}

        return SdkMcpTool(lookup.name, lookup.description, lookup.schema, read)


async def _with_media(prompt: Prompt) -> AsyncIterator[dict[str, Any]]:
    def block(media: Media) -> dict[str, Any]:
        source = {
            "type": "base64",
            "media_type": media.type,
            "data": b64encode(media.path.read_bytes()).decode(),
        }
        return {"type": "image" if media.type.startswith("image/") else "document", "source": source}

    try:
        blocks = await asyncio.to_thread(lambda: [block(media) for media in prompt.media])
    except OSError as error:
        raise Fixable("A file that you sent is gone from the workspace. Send it again.") from error
    content = [*blocks, {"type": "text", "text": prompt.text}]
    yield {"type": "user", "message": {"role": "user", "content": content}, "parent_tool_use_id": None}


def _printable(data: Any) -> Any:
    match data:
        case dict():
            return {key: _printable(value) for key, value in data.items()}
        case list():
            return [_printable(value) for value in data]
    return printable(data) if isinstance(data, str) else data


def _bearing(use: ToolUse, response: Any) -> str:
    """The part of a tool's result that bears on labels and URLs. A search's lines start with a file."""
    match use.tool, response:
        case "WebSearch", {"results": list(results)}:
            # The hits alone. The strings between them are a model's words about the query.
            return "\n".join(
                hit["url"] for each in results if isinstance(each, dict) for hit in each["content"]
            )
        case ("WebFetch", {"result": str(text)}) | ("Read", {"file": {"content": str(text)}}):
            return text
        case "Glob" | "Grep", _:
            return "\n".join([*response["filenames"], response.get("content", "")])
        case _, str(text) | [{"text": str(text)}, *_] if use.changes:
            return text
    return ""
