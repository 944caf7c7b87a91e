"""The addresses of HTTP servers."""

import httpx


def http_url(text: str) -> httpx.URL | None:
    """None unless it starts with http:// or https:// and names a host."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return None
    return url if url.scheme in ("http", "https") and url.host else None


def is_loopback(host: str | None) -> bool:
    """A site's HTTP_PROXY cannot reach such a host, so it must be bypassed."""
    return host in ("127.0.0.1", "localhost", "::1")
