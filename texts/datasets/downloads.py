"""The public data sets. Edgewit ships none of them: each is downloaded on request, and checked."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_cache_path

from ..errors import InputError
from ..text import listed, quoted

_GITHUB = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Dataset:
    name: str
    folder: str
    contents: str
    credit: str
    terms: str
    address: str
    files: Mapping[str, str]
    """Each file's SHA-256, by its name in the folder."""
    remote_names: Mapping[str, str] = field(default_factory=dict)
    """The files that have another name at the address."""

    def url(self, file: str) -> str:
        return self.address + self.remote_names.get(file, file)


_CATALOGUE = (
    Dataset(
        name="humicroedit",
        folder="humicroedit",
        contents="Edited news headlines, graded 0-3 by crowd workers",
        credit="Hossain, Krumm and Gamon 2019; Hossain, Krumm, Sajed and Kautz 2020",
        terms="Reported as CC BY 4.0, unconfirmed",
        address=f"{_GITHUB}/dora-tang/SemEval-2020-Task-7/d41eb463455312df2f80946cabd1a7e8d3df05b2/data/task-1/",
        files={
            "dev.csv": "02889bfc5e1a2e30468cbf9d5d00d85c04b3fccc12a0e188611f27975323f9ec",
            "test.csv": "d559d0b609a712e6c3e4eefc01d894e3694d3d262e429e6cdd010feb71723f6a",
            "train.csv": "15de49ea17485384a52d3d91ad04e33520eca3f20761df06ff0d717dfaa08fbd",
            "train_funlines.csv": "d4609dc12a1f3d8d958d603c76f941e4a359b319be86711278eebadcd9b2a531",
        },
        remote_names={"test.csv": "test_with_label.csv"},
    ),
    Dataset(
        name="jester",
        folder="jester",
        contents="100 jokes, rated by 24,983 people",
        credit="Goldberg, Roeder, Gupta and Perkins 2001",
        terms="Research use, with citation",
        address=f"{_GITHUB}/negi-soumya/eigentaste/0877aa8b2b16531cc806a77bae606ad2b8ee5122/",
        files={
            "jester-data-1.zip": "4adf783a1e03bd3be063315cb6e0a064fe63e983fd289d01b8e401a8e6c41e5f",
            "joke_texts.zip": "874a97180ac49a1d815ab6829fd9411021cdd25a92557dc39af46a26d5d1a9da",
        },
    ),
    Dataset(
        name="emoji-hindi",
        folder="macd-hindi",
        contents="Hindi ShareChat comments, some with emojis, many abusive",
        credit="MACD, NeurIPS 2022 Datasets and Benchmarks",
        terms="Research only, no commercial use",
        address=f"{_GITHUB}/ShareChatAI/MACD/41cba9bd44a70fabeb93fdaf1e75d80876b89666/dataset/",
        files={
            "hindi_test.csv": "12e80612bd1891960de9e77b3bb5730a6aa8831a295e6ae615f816f67338dd38",
            "hindi_train.csv": "0e06191c664d58da337a8142fbfe097263317751d222c887dadb9423945230cd",
            "hindi_val.csv": "a0d21a4c3319817932d0770ed1fa26bb0adb7b26d2f3d807a567ac4126bc290a",
        },
    ),
    Dataset(
        name="tweeteval-emoji",
        folder="tweeteval-emoji",
        contents="English tweets, each with one of 20 emojis",
        credit="Barbieri et al. 2018 and 2020",
        terms="Twitter's terms may apply",
        address=f"{_GITHUB}/cardiffnlp/tweeteval/4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66/datasets/emoji/",
        files={
            "mapping.txt": "ac172bfbb0972d875a832224f48602472279be365454e3bce01084689100f4d3",
            "test_labels.txt": "c1662b84788f36674ab8f0106f3e2e7d3e258ddf4959086ac7cc75b1e68dd1f6",
            "test_text.txt": "e4de11de1597842c431dd67868e83322f5a432564dfd8558889ed8ac6a1a5e09",
            "train_labels.txt": "daee7da826683dbfa50ad3a29c60bc527e498f06c70eabee3745a99cc37ab3a5",
            "train_text.txt": "eacb6b0ee1fe2803d72a009c2e731fe07659f604318a979951d2f07c23c564a1",
            "val_labels.txt": "21ba456f688668d049ff0fb1fa04469ee684cf4e2467c71d2c3fe5ca2ba1bd1a",
            "val_text.txt": "3bc3742d6af404cea792671878684d110f3bc02fd79a2e34643789a521d81a26",
        },
    ),
    Dataset(
        name="oneliners",
        folder="oneliners",
        contents="16,000 one-liners and 16,000 other sentences",
        credit="Apparently Mihalcea and Strapparava 2005, from an uncredited copy",
        terms="None stated",
        address=f"{_GITHUB}/aaftab23a/SearchFinalProject/f9d3b1561172982da0b6494ea8c1a0e816c3cb51/data/",
        files={
            "Jokes16000.txt": "01af228aba9a2a2b83c4eb08ec1fcc90d910f4a30d2deed88f94394dedde1558",
            "MIX16000.txt": "03951033a7fc5a7196e67e09fe4ec39d75f05e8ad64fee50682fce895e07a865",
        },
    ),
    Dataset(
        name="banking77",
        folder="banking77",
        contents="Questions to a bank, each with one of 77 intents",
        credit="Casanueva, Temčinas, Gerz, Henderson and Vulić 2020",
        terms="CC BY 4.0",
        address=f"{_GITHUB}/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/",
        files={
            "test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
            "train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
        },
    ),
    Dataset(
        name="nlupp",
        folder="nlupp",
        contents="NLU++: requests to a bank, each with any number of 48 intents",
        credit="Casanueva, Vulić, Spithourakis and Budzianowski 2022",
        terms="CC BY 4.0",
        address=f"{_GITHUB}/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/nlupp/data/",
        files={
            "banking/fold0.json": "bc9544ba197f5f073d07beab056466997ad986077d1ee46b434a251568034d0c",
            "banking/fold1.json": "ebe7cb30185e0884c9f6a20c8650636bb7ed0419d1a1a5608d63eb323f5df2ec",
            "banking/fold2.json": "9ce7cc6605cfa7dcb07be2b5f6ecb6cc075db5f344c998963a7a0be34727db99",
            "banking/fold3.json": "caff1b2b46503f85ae0ea2add66498857b341c87e87fa3dfbd3e8f12ee092fcd",
            "banking/fold4.json": "2c5121f7bcdca72c5a790b6a5ab1de6e0d89f5e9c6038bfa36507942f91aae5e",
            "banking/fold5.json": "fbc4252be25dfe5fd81b246eb51bcd9fccf509e43d29968832b99dcd0595449e",
            "banking/fold6.json": "fc2cbe872188462202f0fa4abdc4ee3bb38df130530500cb29f0c58c7f130cf1",
            "banking/fold7.json": "3029b8f9364ce6fc5ea202dc3b5d00b89a678cc90e49be0b865ace4cd944cea9",
            "banking/fold8.json": "7c76964657343991ed2d2c874db11b679b35cbe9fbf1ab05259667c02fd87335",
            "banking/fold9.json": "2d26f835b622d2c8bf83f4f29ebfc2cf5b1615f9cf7082e341f2cd77fd5d6a89",
            "banking/fold10.json": "a61de5477bd09ac0baa4152705be278f819de5ae60226c65c19d341b01330f6f",
            "banking/fold11.json": "cc01ca2a90f3da8c0e9d3762e59d1a84329bd357e5e9f17f490108ce5450b3a6",
            "banking/fold12.json": "d47c38523d56a9ffff0ffc1e4daa14339a6e42dfbf7b29ede030f1cc659dd612",
            "banking/fold13.json": "cb4c26ebecc7e68b8be0fafb4a691c9199fe6bb1368f0b549d29c6a1d6438fd1",
            "banking/fold14.json": "2b5350380c0d13e9cdef211a02b7406d97be2a766081bdab9beba12035948b48",
            "banking/fold15.json": "48ab8cf2a87cadfa3be845de6071f91cf22089b6618c471eceb749e6c719739e",
            "banking/fold16.json": "29e3bce3fa74908b85ee8c595b17419ae8161414cd4eb682fc41a79abe93c2bc",
            "banking/fold17.json": "4bf5dfe9d5114ef0300f970ed4c473eb7a9090900223a01af018e6a3e2a17bee",
            "banking/fold18.json": "f4f514ae92501dbe009ef639f229558d966eb63066f6273327558b51b9fcf69a",
            "banking/fold19.json": "c24f0fb42c4714d27f8639351c22df75e714e1e3e2451032d73452e4faa3942c",
        },
    ),
)
DATASETS = {dataset.name: dataset for dataset in _CATALOGUE}


def data_folder() -> Path:
    """Where the sets are kept: `EDGEWIT_DATA`, or else the user's cache."""
    chosen = os.environ.get("EDGEWIT_DATA")
    return Path(chosen).expanduser() if chosen else user_cache_path("edgewit") / "data"


def is_present(name: str) -> bool:
    """Whether all of a set's files are there. Their contents are checked when they are used."""
    dataset = _find(name)
    return all((data_folder() / dataset.folder / file).is_file() for file in dataset.files)


def path_of(name: str, file: str) -> Path:
    """The path of one checked file. This never downloads."""
    dataset = _find(name)
    if file not in dataset.files:
        raise InputError(f"{name} has no file {quoted(file)}. It has: {listed(list(dataset.files))}.")
    path = data_folder() / dataset.folder / file
    if not _is_intact(path, dataset.files[file]):
        cause = "differs from the published file" if path.exists() else "is missing"
        raise InputError(f"{path} {cause}. Run: edgewit data fetch {name}")
    return path


def fetch(name: str, progress: Callable[[int, int], None] | None = None) -> Path:
    """Download whichever of a set's files are missing or damaged, and return its folder."""
    dataset = _find(name)
    folder = data_folder() / dataset.folder
    for done, (file, sha256) in enumerate(dataset.files.items(), 1):
        if not _is_intact(folder / file, sha256):
            _download(dataset.url(file), sha256, folder / file)
        if progress:
            progress(done, len(dataset.files))
    return folder


def _find(name: str) -> Dataset:
    if name not in DATASETS:
        raise InputError(f"There is no data set {quoted(name)}. Use one of: {listed(list(DATASETS))}.")
    return DATASETS[name]


def _is_intact(path: Path, sha256: str) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256


def _download(url: str, sha256: str, path: Path) -> None:
    """pooch gives the file its name only once the hash matches."""
    import pooch
    from requests import RequestException

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, f"sha256:{sha256}", fname=path.name, path=path.parent)
    except RequestException as error:
        cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        raise InputError(
            f"{url} could not be downloaded ({cause}). Try again, or save the file yourself as {path}."
        ) from None
    except ValueError:
        raise InputError(
            f"{url} does not have the expected SHA-256, so it was discarded. "
            f"Try again, or save a true copy as {path}."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path} could not be written ({error.strerror or error}). Set EDGEWIT_DATA to another folder."
        ) from None
