"""python-telegram-bot's line to Telegram, on aiohttp.

Its own is on httpx, which loses a pooled connection for good when a request is cancelled at the wrong moment,
as a typing hint often is. After some weeks a bot could hear and no longer answer.
"""

import aiohttp
from telegram.error import NetworkError, TimedOut
from telegram.request import BaseRequest, RequestData

from neural_bridge.network import proxy_for

_CONNECT_SECONDS = 10
# For a file of 50 MB.
_TRANSFER_SECONDS = 300


class Line(BaseRequest):
    read_timeout = 30.0

    def __init__(self, url: str) -> None:
        # Looked up once. `trust_env` would do it for each request, in a thread.
        self._session = aiohttp.ClientSession(proxy=proxy_for(url))

    async def initialize(self) -> None:
        """It is open from the start."""

    async def shutdown(self) -> None:
        await self._session.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        write_timeout: object = None,
        connect_timeout: object = None,
        pool_timeout: object = None,
    ) -> tuple[int, bytes]:
        silence = read_timeout if isinstance(read_timeout, int | float) else self.read_timeout
        timeout = aiohttp.ClientTimeout(_TRANSFER_SECONDS, _CONNECT_SECONDS, sock_read=silence)
        try:
            async with self._session.request(
                method, url, data=request_data and _form(request_data), timeout=timeout
            ) as response:
                return response.status, await response.read()
        except TimeoutError as error:
            raise TimedOut from error
        except aiohttp.ClientError as error:
            # Not its text, which may quote the URL and so the token.
            raise NetworkError(type(error).__name__) from error


def _form(request: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(request.json_parameters, quote_fields=False)
    for field, (name, content, kind) in request.multipart_data.items():
        form.add_field(field, content, filename=name, content_type=kind)
    return form
