"""What a partner could infer from what it was sent. Nothing here sends anything.

A party knows its secrets and what it sent, so it can run its partner's attack on itself. That gives
a lower bound, and no proof.

`labels` has the attacks on the guest's labels, `columns` those on a host's columns, and `total`
those on all runs together. `stack`, `trees` and `linear` collect what each protocol has shown, and
`evidence` has the limits on the rows that an attack looks at.

The attacks leave out what a host could do with its gradients, or by applying its chosen thresholds
to all rows, and what the guest could do with the sums of a host's candidates or bins. No figure is
given for too few customers, nor for a run that resumes without a record of its earlier rounds.
"""
