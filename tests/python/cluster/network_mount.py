"""A FUSE mount with a network filesystem's bad habits: python network_mount.py FOLDER MOUNTPOINT

Two mounts of one folder are two nodes: each caches attributes for 3 s, and has locks of its own.
While MOUNTPOINT.stall exists every call hangs, and while MOUNTPOINT.stale does, open files fail.
"""

import errno
import os
import sys
import time

import mfusepy


class Passthrough(mfusepy.Operations):
    use_ns = True

    def __init__(self, folder, mountpoint):
        self.folder = folder
        self.mountpoint = mountpoint

    def at(self, path):
        while os.path.exists(f"{self.mountpoint}.stall"):
            time.sleep(0.05)
        return self.folder + (path or "")

    def checked(self, handle):
        self.at("")
        if os.path.exists(f"{self.mountpoint}.stale"):
            raise mfusepy.FuseOSError(errno.ESTALE)
        return handle

    def getattr(self, path, handle=None):
        status = os.lstat(self.at(path)) if path else os.fstat(handle)
        times = {f"st_{kind}time": getattr(status, f"st_{kind}time_ns") for kind in "amc"}
        names = ("st_mode", "st_size", "st_uid", "st_gid", "st_nlink")
        return {**times, **{name: getattr(status, name) for name in names}}

    def readdir(self, path, handle):
        return [".", "..", *os.listdir(self.at(path))]

    def open(self, path, flags):
        return os.open(self.at(path), flags)

    def create(self, path, mode, flags):
        return os.open(self.at(path), flags, mode)

    def read(self, path, size, offset, handle):
        return os.pread(self.checked(handle), size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(self.checked(handle), data, offset)

    def fsync(self, path, only_data, handle):
        self.checked(handle)
        return 0

    def release(self, path, handle):
        os.close(handle)
        return 0

    def truncate(self, path, length, handle=None):
        os.truncate(self.at(path), length)
        return 0

    def mkdir(self, path, mode):
        os.mkdir(self.at(path), mode)
        return 0

    def rmdir(self, path):
        os.rmdir(self.at(path))
        return 0

    def unlink(self, path):
        os.unlink(self.at(path))
        return 0

    def rename(self, old, new):
        os.rename(self.at(old), self.at(new))
        return 0


if __name__ == "__main__":
    caching = {"attr_timeout": 3, "entry_timeout": 3, "negative_timeout": 3}
    mfusepy.FUSE(Passthrough(*sys.argv[1:]), sys.argv[2], foreground=True, **caching)
