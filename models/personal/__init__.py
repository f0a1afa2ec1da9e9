"""The personal part of a device's model. It is fitted in closed form, without torch, and never sent.

To the shared head's probabilities it applies any taste vector, a correction that is fitted to all of a
person's examples, a calibration, and a second correction that is fitted to their latest feedback.

`outputs` are `Head.outputs`: the shared logits, and after them the projections of a head that has a basis.
"""
