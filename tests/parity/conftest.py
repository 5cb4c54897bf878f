import os
from pathlib import Path

import pytest
import torch
from torchcodec.decoders import VideoDecoder


@pytest.fixture(scope="session")
def real_clips(build):
    """Cuts uint8 [count, frames, height, width, 3] from random places of a real video."""
    video = VideoDecoder(Path(os.environ["VT_SAMPLE_VIDEOS"]) / "carphone_pristine.mp4")[:]
    video = video.permute(0, 2, 3, 1)

    def cut(count, *shape):
        generator = torch.Generator().manual_seed(0)
        clips = []
        for _ in range(count):
            clip = video
            for axis, size in enumerate(shape):
                start = torch.randint(video.shape[axis] - size + 1, (), generator=generator)
                clip = clip.narrow(axis, start, size)
            clips.append(clip)
        return torch.stack(clips)

    return cut
