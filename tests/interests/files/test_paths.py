import gzip
import json
import os

import fsspec
import pyarrow.fs
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper

from interests.errors import UserError
from interests.files.paths import File, list_files
from interests.files.problems import Problems
from interests.runtime.conda import program
from streaming.local.server import Server
from training.corpus.discovery import find_corpus
from training.corpus.parts import read
from training.corpus.settings import CorpusSettings

TITLES = "label\ttext\n" + "".join(f"萌宠\t第{n}只猫咪为什么掉毛\n汽车\t第{n}辆轿车的油耗\n" for n in range(20_000))
CORPUS = {
    "titles.tsv": TITLES.encode("gbk"),
    "more.jsonl.gz": gzip.compress(json.dumps({"label": "旅游", "text": "机票"}).encode()),
    "美食/一 [1].txt": "红烧肉的做法很简单。".encode(),
}


class S3(Server):
    name = "rclone"

    def _prepare(self):
        (self.folder / "data/bucket").mkdir(parents=True)
        serve = ["serve", "s3", str(self.folder / "data"), "--addr", self.address, "--auth-key", "dummy,dummy-secret"]
        return [str(program("rclone")), *serve, "--config", os.devnull]


class NamedCluster(ArrowFSWrapper):
    """The wrapper through which fsspec reads HDFS, whose paths lose the host, over the local disk."""

    def __init__(self, host):
        assert host == "namenode:8020"
        super().__init__(pyarrow.fs.LocalFileSystem())

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"host": url.split("/")[2]}


def test_files_keep_the_host_that_their_file_system_drops(tmp_path):
    fsspec.register_implementation("cluster", NamedCluster, clobber=True)
    for name, content in CORPUS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    corpus = find_corpus([f"cluster://namenode:8020{tmp_path}"], CorpusSettings())
    assert sum(len(batch) for share in corpus.shares(3) for batch in read(share, Problems())) == 40_002


def test_a_missing_path_a_pipe_and_an_unknown_scheme_get_a_message(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in (
        (tmp_path / "none", "no file or folder"),
        (tmp_path / "pipe", "a pipe"),
        ("nope://a", "nope"),
    ):
        with pytest.raises(UserError, match=message):
            list_files(str(path))


def test_a_password_in_a_url_is_never_shown():
    assert str(File("sftp://me:secret@host/log.csv", 0)) == "sftp://host/log.csv"


@pytest.mark.slow
def test_train_and_tfidf_read_and_write_s3(run, tmp_path):
    with S3(tmp_path, None) as server:
        login = {"key": "dummy", "secret": "dummy-secret", "endpoint_url": f"http://{server.address}"}
        env = {f"FSSPEC_S3_{name.upper()}": value for name, value in login.items()}
        env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
        # To a request for a range, rclone answers with the checksum of the whole object.
        env["AWS_RESPONSE_CHECKSUM_VALIDATION"] = "when_required"
        s3 = fsspec.filesystem("s3", **login, client_kwargs={"region_name": "us-east-1"}, use_listings_cache=False)
        s3.pipe({f"bucket/corpus/{name}": content for name, content in CORPUS.items()})

        exported = run("tfidf", "s3://bucket/corpus", "--out", "s3://bucket/vectors", env=env)
        assert exported.returncode == 0, exported.stderr
        assert (tmp_path / "data/bucket/vectors/vectors.libsvm").read_bytes().count(b"\n") == 40_002
        for corpus in ("s3a://bucket/corpus/", "s3://bucket/vectors"):
            trained = run("train", corpus, "--model", "s3://bucket/model", env=env)
            assert trained.returncode == 0, trained.stderr
            answer = run("classify", "--model", "s3://bucket/model", "--json", "轿车油耗", env=env)
            assert json.loads(answer.stdout)["top"][0]["category"] == "汽车"

        refused = run("train", "s3://bucket/corpus", "--model", tmp_path / "m", env=env | {"FSSPEC_S3_SECRET": "wrong"})
        assert (refused.returncode, "s3://bucket/corpus" in refused.stderr) == (2, True)
