"""The link that a browser joins by, and its QR code."""

import segno


def join_link(address: str, enrolment_token: str) -> str:
    """A browser never sends what follows the #, so the token stays out of proxies' logs."""
    return f"{address.rstrip('/')}/join/#token={enrolment_token}"


def qr_as_image(link: str) -> str:
    """A data address of an SVG."""
    return segno.make_qr(link).svg_data_uri(light="#fff", omitsize=True)
