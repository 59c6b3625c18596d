"""An SSH server on loopback with a login of its own, since sshd lets in only the machine's accounts.

It writes its keys to the working folder and prints its port. It forwards only to the given ports of loopback, and
ends when its standard input does.
"""

import asyncio
import sys

import asyncssh

USER = "ferry"
PASSWORD = "it's $ecret"


class Bastion(asyncssh.SSHServer):
    def password_auth_supported(self) -> bool:
        return True

    def validate_password(self, username: str, password: str) -> bool:
        return (username, password) == (USER, PASSWORD)

    def connection_requested(self, dest_host: str, dest_port: int, orig_host: str, orig_port: int) -> bool:
        return dest_host == "127.0.0.1" and str(dest_port) in sys.argv[1:]


async def main() -> None:
    for name in ["host", "user", "stranger"]:
        key = asyncssh.generate_private_key("ssh-ed25519")
        key.write_private_key(name)
        key.write_public_key(f"{name}.pub")
    server = await asyncssh.create_server(
        Bastion, "127.0.0.1", 0, server_host_keys=["host"], authorized_client_keys="user.pub"
    )
    print(server.get_port(), flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())
