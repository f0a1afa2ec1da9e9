"""Which proxy, if any, the environment puts between a device and its coordinator."""

import ipaddress
import ssl
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass

import urllib3

from ..protocol.addresses import is_loopback, web_address


class Proxy(NamedTuple):
    """The address leaves out the `credentials`, so that messages can show it."""

    address: str
    credentials: str | None

    def pool(self, **options: Any) -> urllib3.ProxyManager:
        """It tunnels, so the options' certificate checks apply to the coordinator, end to end."""
        headers = urllib3.make_headers(proxy_basic_auth=self.credentials)
        context = ssl.create_default_context() if self.address.startswith("https:") else None
        return urllib3.ProxyManager(self.address, proxy_headers=headers, proxy_ssl_context=context, **options)


def proxy_for(url: str) -> Proxy | None:
    """Plain HTTP never has one, as it would see the token. Raises ValueError for a setting that is no use."""
    target, settings = urlsplit(url), getproxies_environment()
    host, setting = target.hostname or "", settings.get("https", "").strip()
    if target.scheme != "https" or not setting or _is_this_machine(host):
        return None
    if proxy_bypass(target.netloc) or _is_listed(host, settings.get("no", "")):
        return None
    proxy = urlsplit(setting if "://" in setting else f"http://{setting}")
    if proxy.scheme not in ("http", "https") or not proxy.hostname:
        raise ValueError
    port = proxy.port or (443 if proxy.scheme == "https" else 80)
    credentials = unquote(f"{proxy.username}:{proxy.password or ''}") if proxy.username else None
    return Proxy(web_address(proxy.scheme, proxy.hostname, port), credentials)


def _is_this_machine(host: str) -> bool:
    host = host.rstrip(".").removeprefix("::ffff:")
    return is_loopback(host) or host.endswith(".localhost") or host in ("0.0.0.0", "::")


def _is_listed(host: str, no_proxy: str) -> bool:
    """The standard library knows names there, but not networks such as 10.0.0.0/8."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False
