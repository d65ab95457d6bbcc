"""Links that serve queries one by one at a recall. docs/serving.md has the promise and proof.

tuning   what `tune` was asked for, and what has been proven of it
audit    the least effort that a sample of queries proves to be enough
linking  builds the links of a segment
links    those links, and the searches that follow them
effort   how far a walk along them goes
"""

__all__ = ["audit", "effort", "linking", "links", "tuning"]
