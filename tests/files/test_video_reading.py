"""Each clip is made here, from pictures whose right reading is known."""

import fractions

import av
import cv2
import numpy as np
import pytest

from fcm_jax import InputError
from fcm_jax.files.video import Frame, read_frames, writing_video

TEXTURE = cv2.GaussianBlur(
    np.random.default_rng(0).integers(0, 256, (48, 200, 3), np.uint8), (0, 0), 1
)
PAN = [TEXTURE[:, left : left + 64].copy() for left in range(100)]
CODECS = {
    "mts": ("libx264", "ac3"),
    "mpg": ("mpeg2video", "mp2"),
    "wmv": ("wmv2", "wmav2"),
    "mkv": ("libx264", "aac"),
    "webm": ("libvpx", "libopus"),
    "avi": ("libx264", "mp2"),
    "mp4": ("libx264", "aac"),
}


def write(path, pictures, *, sound_frames=0, stamps=None, prepare=lambda stream: None):
    codec, sound_codec = CODECS[path.suffix[1:]]
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=options) as video:
        height, width, _ = pictures[0].shape
        stream = video.add_stream(codec, 25, {"g": "10"}, width=width, height=height)
        prepare(stream)
        sound = (
            video.add_stream(sound_codec, 48_000, layout="mono", bit_rate=64_000)
            if sound_frames
            else None
        )
        for stamp, picture in zip(stamps or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = stamp, fractions.Fraction(1, 25)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
        for number in range(sound_frames):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1920), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 48_000, 1920 * number
            video.mux(sound.encode(silence))
        if sound:
            video.mux(sound.encode())
    return path


def times(path):
    return [frame.seconds for frame in read_frames(path)]


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_clip_is_turned_and_mirrored_as_it_says(tmp_path, degrees, mirrored):
    picture = np.zeros((32, 48, 3), np.uint8)
    picture[:16, :16] = 255

    def tag(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    [found] = read_frames(write(tmp_path / "phone.mp4", [picture], prepare=tag))
    # PyAV's docs: the turn is counter-clockwise, and the mirror comes after it.
    expected = np.rot90(picture, degrees // 90)[:, :: -1 if mirrored else 1]
    np.testing.assert_allclose(found.picture, expected, atol=12)


def test_wide_pixels_are_made_square(tmp_path):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = fractions.Fraction(2)

    [found] = read_frames(write(tmp_path / "wide.mp4", PAN[:1], prepare=tag))
    assert np.abs(found.picture - cv2.resize(PAN[0], (128, 48)).astype(int)).mean() < 10


# ITU-R BT.2408, table 1, gives the signals of an 18% grey card and of white paper.
@pytest.mark.parametrize(
    ("transfer", "card", "paper"), [(16, 0.38, 0.58), (18, 0.38, 0.75)], ids=["PQ", "HLG"]
)
def test_hdr_gets_the_tones_of_an_ordinary_picture(tmp_path, transfer, card, paper):
    signals = np.repeat([0, card, paper, paper + 0.08], 16)
    picture = np.tile(np.uint8(255 * signals + 0.5)[None, :, None], (16, 1, 3))

    def tag(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = transfer, 9

    [found] = read_frames(write(tmp_path / "hdr.mp4", [picture], prepare=tag))
    black, grey, white, highlight = found.picture[8, 8::16].mean(-1)
    assert black < 3
    assert grey == pytest.approx(255 * (26 / 203) ** (1 / 2.2), abs=5)
    assert 238 < white < highlight - 4


def test_the_default_track_is_read(tmp_path):
    with av.open(str(tmp_path / "two.mp4"), "w") as video:
        cover, film = (video.add_stream("libx264", 25, width=w, height=48) for w in (16, 64))
        cover.disposition, film.disposition = 0, 1
        for stream, pictures in ((cover, PAN[:1]), (film, PAN[:5])):
            for picture in pictures:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            video.mux(stream.encode())
    assert [f.picture.shape for f in read_frames(tmp_path / "two.mp4")] == [(48, 64, 3)] * 5


def test_a_binary_tag_does_no_harm(tmp_path):
    clip = write(tmp_path / "camera.mkv", PAN[:3])
    clip.write_bytes(clip.read_bytes().replace(b"Lavf", b"\xff\xfe\x80\x81"))
    assert len(times(clip)) == 3


@pytest.mark.parametrize("suffix", CODECS)
def test_a_whole_clip_with_a_longer_sound_has_even_times(tmp_path, suffix):
    clip = write(tmp_path / f"clip.{suffix}", PAN[:25], sound_frames=75)
    # An MPEG file states the times of only some frames, and its writer may be a frame out.
    assert times(clip) == pytest.approx(np.arange(25) / 25, abs=0.041 if suffix == "mpg" else 1e-6)


@pytest.mark.parametrize("suffix", ["mts", "wmv", "mkv", "webm", "mp4"])
def test_a_pause_is_kept_and_is_no_damage(tmp_path, suffix):
    stamps = [*range(10), *range(60, 70)]
    clip = write(tmp_path / f"screen.{suffix}", PAN[:20], stamps=stamps)
    assert times(clip) == pytest.approx(np.array(stamps) / 25)


@pytest.mark.parametrize("suffix", ["mts", "mpg"])
@pytest.mark.parametrize("second_start", [0, 9000])
def test_joined_recordings_run_on(tmp_path, suffix, second_start):
    first = write(tmp_path / f"a.{suffix}", PAN[:20])
    second = write(
        tmp_path / f"b.{suffix}", PAN[:20], stamps=range(second_start, second_start + 20)
    )
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert times(first) == pytest.approx(np.arange(40) / 25)


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("harm", ["cut", "zeroed"])
def test_damage_is_reported_after_the_frames_that_can_be_read(tmp_path, suffix, harm):
    clip = write(tmp_path / f"clip.{suffix}", PAN)
    data = bytearray(clip.read_bytes())
    if harm == "cut":
        del data[len(data) * 4 // 5 :]
    else:
        data[len(data) // 2 : len(data) // 2 + len(data) // 4] = bytes(len(data) // 4)
    clip.write_bytes(data)
    frames = []
    with pytest.raises(InputError, match="damaged or cut short"):
        frames.extend(read_frames(clip))
    assert len(frames) > 20
    assert av.logging.get_level() is None


def test_written_video_states_the_colours_that_it_was_coded_with(tmp_path):
    with writing_video(tmp_path / "red.mp4") as add:
        add(Frame(np.full((31, 33, 3), (255, 0, 0), np.uint8), 0))
    with av.open(str(tmp_path / "red.mp4")) as video:
        [frame] = video.decode(video=0)
    assert (frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range) == (1,) * 4
    assert frame.to_ndarray()[0, 0] == pytest.approx(16 + 219 * 0.2126, abs=1.5)  # BT.709's luma
