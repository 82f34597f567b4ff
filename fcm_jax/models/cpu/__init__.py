"""FCM's CNN as a direct CPU kernel, which is written in Python and compiled by LLVM."""
