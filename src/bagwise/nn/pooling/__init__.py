"""The ways to pool a bag's rows into one vector. A new one is a `Pool`, named in `POOLINGS`."""

from bagwise.nn.pooling import attention, base, elementwise

#: Each pooling is one or more reductions, whose results are concatenated.
POOLINGS: dict[str, tuple[type[base.Pool], ...]] = {
    "max": (elementwise.Max,),
    "mean": (elementwise.Mean,),
    "mean+max": (elementwise.Mean, elementwise.Max),
    "logsumexp": (elementwise.LogSumExp,),
    "attention": (attention.GatedAttention,),
}
