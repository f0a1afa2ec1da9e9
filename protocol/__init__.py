"""What coordinator and device agree on: run settings, messages and the tensor codec."""
