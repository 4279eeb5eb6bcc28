"""Signatures and encryption. scripts/node/vectors.json keeps the Node helper's the same."""

from base64 import b64decode, b64encode

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF


class Signer:
    def __init__(self, key: str) -> None:
        derived = HKDF(SHA256(), 72, salt=None, info=b"neural-bridge mesh 1").derive(key.encode())
        self._mac = HMAC(derived[:32], SHA256())
        self._cipher = AESGCM(derived[32:64])
        self.mesh = derived[64:].hex()
        """Names the key without giving it away."""

    def _over(self, channel: str, stamp: bytes, body: bytes) -> HMAC:
        mac = self._mac.copy()
        mac.update(b"%s\n%s\n%s" % (channel.encode(), stamp, body))
        return mac

    def sign(self, channel: str, stamp: bytes, body: bytes) -> bytes:
        return self._over(channel, stamp, body).finalize().hex().encode()

    def verifies(self, channel: str, stamp: bytes, body: bytes, signature: bytes) -> bool:
        try:
            self._over(channel, stamp, body).verify(bytes.fromhex(signature.decode()))
        except InvalidSignature:
            return False
        return True

    def encrypt(self, plain: bytes, nonce: bytes) -> str:
        return b64encode(nonce + self._cipher.encrypt(nonce, plain, None)).decode()

    def decrypt(self, sealed: str) -> bytes:
        data = b64decode(sealed)
        try:
            return self._cipher.decrypt(data[:12], data[12:], None)
        except InvalidTag as error:
            raise ValueError("not encrypted with this key") from error
