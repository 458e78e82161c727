"""A data_dir on a disk that can fill up, fail or lose its power. See unreliable_disk.c."""

import random
import shutil
from pathlib import Path

from programs import preloading

BLOCK = 4096


class Disk:
    def __init__(self, parent: Path) -> None:
        self.folder = parent / "data"
        self.control = parent / "control"
        self.control.mkdir()
        self.launcher = [*preloading("unreliable_disk", parent), f"DISK_FOLDER={self.folder}",
                         f"DISK_CONTROL={self.control}"]

    def begin(self, fault: str, ending: str = "") -> None:
        """For the files whose paths end so."""
        (self.control / "draft").write_text(ending)
        (self.control / "draft").replace(self.control / fault)

    def end(self, fault: str) -> None:
        (self.control / fault).unlink()

    def record_syncs(self) -> None:
        """What the folder holds now counts as synced."""
        synced = self.control / "synced"
        shutil.rmtree(synced, ignore_errors=True)
        synced.mkdir()
        for folder in filter(Path.exists, (self.folder, self.folder / "files")):
            inodes = {file: file.stat().st_ino for file in folder.iterdir() if file.is_file()}
            for file, inode in inodes.items():
                shutil.copyfile(file, synced / str(inode))
                (synced / f"{inode}.pin").hardlink_to(file)
            (synced / f"{folder.stat().st_ino}.names").write_text(
                "".join(f"{file.name} {inode}\n" for file, inode in inodes.items()))

    def cut_power(self, dice: random.Random) -> None:
        """Once the server is dead. Names that were not synced are lost, and so are blocks: all of
        them, or in every other cut a random half."""
        synced = self.control / "synced"
        share = dice.choice([0, 0.5])
        for folder in (self.folder, self.folder / "files"):
            names = synced / f"{folder.stat().st_ino}.names"
            lines = names.read_text().splitlines() if names.exists() else []
            for file in filter(Path.is_file, list(folder.iterdir())):
                file.unlink()
            for name, inode in map(str.split, lines):
                old, new = (path.read_bytes() if path.exists() else b""
                            for path in (synced / inode, synced / f"{inode}.pin"))
                (folder / name).write_bytes(mix(old, new, share, dice))
        self.record_syncs()


def mix(old: bytes, new: bytes, share: float, dice: random.Random) -> bytes:
    """`old`, with about that share of the blocks of `new`."""
    if share == 0 or old == new:
        return old
    mixed = bytearray(old.ljust(len(new), b"\0"))
    for start in range(0, len(new), BLOCK):
        if dice.random() < share:
            block = new[start:start + BLOCK]
            mixed[start:start + len(block)] = block
    return bytes(mixed)
