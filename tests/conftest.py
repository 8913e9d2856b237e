import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture
def ctrl_c():
    """Make SIGINT raise, as it does not in a job that a shell started in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def published_data():
    """A folder of published files (ucr/, formats/, Caeuler.mat) that the project does not ship."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MASK_TORCH_DATA", beside))
    if not folder.is_dir():
        pytest.skip("needs published data files: set MASK_TORCH_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def aeon_data():
    """The folder of the `.ts` sets that the aeon package ships."""
    return Path(pytest.importorskip("aeon").__file__).parent / "datasets" / "data"


@pytest.fixture(scope="session")
def make_text_model(tmp_path_factory):
    """Makes the folder of a tiny BERT with random weights, which reads 8 tokens at a time."""
    transformers = pytest.importorskip("transformers")
    import torch

    words = "[PAD] [UNK] [CLS] [SEP] [MASK] the a cat dog ##s sat ran red blue . ?".split()  # noqa: SIM905

    def make(seed):
        folder = tmp_path_factory.mktemp("text-model")
        sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": 10}
        config = transformers.BertConfig(
            vocab_size=len(words), num_hidden_layers=2, num_attention_heads=2, **sizes
        )
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            transformers.BertModel(config, add_pooling_layer=False).save_pretrained(folder)
        (folder / "vocab.txt").write_text("\n".join(words))
        return folder

    return make


@pytest.fixture(scope="session")
def text_model(make_text_model):
    return make_text_model(0)
