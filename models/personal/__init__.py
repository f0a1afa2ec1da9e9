"""The personal part of a device's model. It is fitted in closed form, without torch, and never sent.

In order, it applies to the shared logits: the taste vector, a calibration, a correction fitted to all of a
person's examples, the offsets, and a correction fitted to their latest feedback.

`outputs` are `Head.outputs`: the shared logits, and after them the projections of a head that has a basis.
"""
