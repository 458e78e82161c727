"""Real converters run in the sandbox with no settings, and cannot be made to read a secret."""

import pytest
from programs import failure, output

PHOTO = b"P6 64 48 255\n" + bytes([200, 30, 90]) * 64 * 48
FFMPEG = ["ffmpeg", "-v", "warning"]


@pytest.fixture
def converter(serve):
    def start(command, **keys):
        return serve({"handlers": {"default": {"command": command, "sandbox": True,
                                               "env": {"PATH": "/usr/bin"}, **keys}}})
    return start


def test_imagemagick_resizes_and_draws_text(converter):
    server = converter(["convert", "-", "-resize", "32", "-font", "DejaVu-Sans",
                        "-annotate", "+2+12", "Hi", "png:-"])
    task = server.submit(payload=PHOTO)
    assert output(task).startswith(b"\x89PNG") and task.log == b""


def test_imagemagick_cannot_read_the_configuration(converter):
    server = converter(["convert", "-size", "8x1", "-depth", "8", "gray:{name}", "png:-"],
                       params={"name": {}})
    assert output(server.submit(params={"name": "/etc/passwd"})).startswith(b"\x89PNG")
    task = server.submit(params={"name": str(server.config_file)})
    assert failure(task) == ("EXIT_CODE", 1) and b"unable to open image" in task.log


def test_ffmpeg_encodes_a_video_with_text_from_file_to_file(converter):
    server = converter([*FFMPEG, "-loop", "1", "-i", "in.ppm", "-t", "0.2", "-vf",
                        "drawtext=text=Hi", "out.mp4"], input_file="in.ppm", output_file="out.mp4")
    task = server.submit(payload=PHOTO)
    assert b"avc1" in output(task) and task.log == b""


def test_ffmpeg_converts_from_pipe_to_pipe(converter):
    server = converter([*FFMPEG, "-f", "u8", "-i", "-", "-f", "flac", "-"])
    assert output(server.submit(payload=bytes(8000))).startswith(b"fLaC")
