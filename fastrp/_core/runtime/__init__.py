"""Threads, memory and costs.

team             deals the tiles of one call out to threads
thread_pool      the threads that all calls share
thread_limits    how many of them a call may use
memory           how much there is, and the refusal of work that needs more
costs            what common operations cost, from which work is cut into tiles
cached_property  a cached property that no fork can find locked
"""

__all__ = ["cached_property", "costs", "memory", "team", "thread_limits", "thread_pool"]
