"""Files and stored fields. Nothing here knows what an index is.

npz          a document of arrays in an aligned ZIP archive
mapped_file  a mapped file, which may be overwritten
crc          CRC-32 on all threads
replacement  replacing a file in one step
fields       checks of what was stored
"""

__all__ = ["crc", "fields", "mapped_file", "npz", "replacement"]
