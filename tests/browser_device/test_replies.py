"""What a browser takes for the reply to a check-in."""

import msgspec
import pytest

from edgewit.protocol.messages import Allowance, CheckInReply, PrivacyTerms, Sum, Task
from edgewit.protocol.settings import Settings

TASK = Task(
    "a" * 32,
    "train",
    "b" * 32,
    1,
    "c" * 64,
    "d" * 64,
    Settings(automatic="none"),
    sum=Sum(1, "train", 3, 3, shape=(1, 8)),
    label_list="e" * 64,
    allowance=Allowance(),
)
REPLY = CheckInReply("c" * 64, "d" * 64, "e" * 64, task=TASK, secure=PrivacyTerms("b" * 32, 2.0, 1e-6))
ACCEPTS = """async ({ load, text }) => {
  const { checkedReply, decodeMessage } = await load("protocol/messages.js");
  try { return Boolean(checkedReply(decodeMessage(text), ["train"])); }
  catch (error) { return error.message; }
}"""


@pytest.mark.parametrize(
    ("sound", "spoilt"),
    [
        ('"delta":1e-6', '"delta":1e300'),
        ('"secure":{"run"', '"secure":{"other"'),
        ('"purpose":"train"', '"purpose":["train"]'),
        ('"kind":"train"', '"kind":"Other"'),
        ('"dp_noise":0.0', '"dp_noise":"1"'),
        ('{"bundle":"c', '{"bundle":"e'),
    ],
)
def test_it_refuses_what_the_python_agent_does(js, sound, spoilt):
    text = msgspec.json.encode(REPLY).decode()
    with pytest.raises(msgspec.ValidationError):
        msgspec.json.decode(text.replace(sound, spoilt), type=CheckInReply)
    assert js(ACCEPTS, text=text) is True
    assert "not a valid one" in js(ACCEPTS, text=text.replace(sound, spoilt))
