"""Failures and pauses on demand, for any stand-in served by aiohttp.

A rule applies to a request with its method whose path, less the query, contains a match for its
regex. A request meets at most one hold and one fault, the oldest of each.
"""

import asyncio
import json
import re

from aiohttp import web


class Rule:
    def __init__(self, method, path_regex, after, times):
        self.method = method.upper()
        self.pattern = re.compile(path_regex)
        self.after = after
        self.times = times  # How many more requests it applies to.
        self.hits = 0

    def matches(self, request):
        return self.times > 0 and request.method == self.method and self.pattern.search(request.path)


class Fault(Rule):
    def __init__(self, method, path_regex, status, after, times, headers, body):
        super().__init__(method, path_regex, after, times)
        self.status = status
        self.headers = headers or {}
        self.body = {"message": "Injected failure"} if body is None else body

    def clear(self):
        self.times = 0

    def answer(self, request):
        if self.status is None:
            return cut(request)
        body = self.body if isinstance(self.body, str | bytes) else json.dumps(self.body)
        body = body.encode() if isinstance(body, str) else body
        headers = {"Content-Type": "application/json", **self.headers}
        return web.Response(status=self.status, body=body, headers=headers)


class Hold(Rule):
    def __init__(self, method, path_regex, after):
        super().__init__(method, path_regex, after, times=1)
        self.reached = asyncio.Event()
        self.discarded = False
        self._ended = asyncio.Event()

    def release(self):
        """Let the request go on, even if its client has gone away."""
        self._ended.set()

    def discard(self):
        """Cut the connection. A request held before committing then has no effect."""
        self.discarded = True
        self._ended.set()

    async def wait(self):
        self.reached.set()
        await self._ended.wait()


class Faults:
    """A base class: call its `__init__`, serve its `middleware`, and `release_all()` before stopping."""

    def __init__(self):
        self._faults = []
        self._holds = []

    def fail(self, method, path_regex, status=500, after=False, times=1, headers=None, body=None):
        """Answer with `status`, before or after committing; None cuts the connection instead.

        `body` is text, bytes or a JSON value.
        """
        fault = Fault(method, path_regex, status, after, times, headers, body)
        self._faults.append(fault)
        return fault

    def hold(self, method, path_regex, after=False):
        """Make the next matching request wait, before or after committing."""
        hold = Hold(method, path_regex, after)
        self._holds.append(hold)
        return hold

    def release_all(self):
        for hold in self._holds:
            hold.release()
        self._holds.clear()

    @web.middleware
    async def middleware(self, request, handler):
        hold, fault = take(self._holds, request), take(self._faults, request)
        if not hold and not fault:
            return await handler(request)

        # Read now, so that a held request can still commit after its client has died.
        await request.read()
        if hold and not hold.after:
            await hold.wait()
            if hold.discarded:
                return cut(request)

        refusal = response = None
        if not fault or fault.after:
            try:
                response = await handler(request)
            except web.HTTPException as error:
                refusal = error

        if hold and hold.after:
            await hold.wait()
            if hold.discarded:
                return cut(request)
        if fault:
            return fault.answer(request)
        if refusal is not None:
            raise refusal
        return response


def take(rules, request):
    for rule in rules:
        if rule.matches(request):
            rule.times -= 1
            rule.hits += 1
            return rule
    return None


def cut(request):
    """Close the connection. aiohttp still wants a response, which goes nowhere."""
    if request.transport is not None:
        request.transport.abort()
    return web.Response(status=500)
