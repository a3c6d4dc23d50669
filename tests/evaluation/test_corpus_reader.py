import os

import pytest

from fastnmf.evaluation import Corpus, read_corpus
from fastnmf.speech import AudioFile

CLEAN = "path,label,speaker,sex,split,start,end\na/x.wav,007,Zoë,f,train,0.5,1.25\ny.wav,NA,李,m,test,,\n"

VARIANTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace("0.5", "0,500").replace("1.25", "1,250"),
    "header case and spaces": CLEAN.replace("path,label,speaker", " Path , LABEL,Speaker "),
    "value case": CLEAN.replace("f,train", "Female,TRAIN").replace("m,test", "M, Test"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "title": "Recordings; by path, label and more\n\n" + CLEAN,
    "unknown column": CLEAN.replace("\n", ",remark\n"),
    "short row": CLEAN.replace("test,,", "test"),
    "synonyms": CLEAN.replace(
        "path,label,speaker,sex,split,start,end", "File,Class,speaker_id,gender,set,onset,offset"
    ),
    "more synonyms": CLEAN.replace(
        "speaker,sex,split,start,end", "Participant ID,sex,subset,start_time,End (s)"
    ),
    "split synonyms": CLEAN.replace("speaker", "subject")
    .replace("train", "Training")
    .replace("test", "eval"),
    "milliseconds": CLEAN.replace("start,end", "start_ms,end_ms").replace("0.5,1.25", "500,1250"),
    "onset and duration": CLEAN.replace("start,end", "onset,duration").replace("1.25", "0.75"),
    "offset and duration": CLEAN.replace("start,end", "offset,duration").replace("1.25", "0.75"),
    "standard name has priority": CLEAN.replace("\n", ",subject\n"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "clips.csv").write_bytes(text.encode())
        return read_corpus(tmp_path / "clips.csv", **options)

    return read


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_every_variant_gives_same_corpus(read, tmp_path, text):
    clips = [AudioFile(tmp_path / "a/x.wav", start=0.5, end=1.25), AudioFile(tmp_path / "y.wav")]
    assert read(text) == Corpus(clips, ["007", "NA"], ["Zoë", "李"], ["female", "male"], ["train", "test"])


def test_paths_from_other_systems_find_their_files(read, tmp_path):
    create_files(tmp_path, "a/x.wav", "é.wav")
    corpus = read(f"path,label\na\\x.wav,1\ne\u0301.wav,2\n{tmp_path / 'a/x.wav'},3\n")
    assert [os.path.exists(clip.path) for clip in corpus.clips] == [True] * 3


def test_raw_rate_applies_to_headerless_files_only(read):
    corpus = read("path,label\na.raw,1\nb.WAV,2\n", raw_rate=8000)
    assert [clip.raw_rate for clip in corpus.clips] == [8000, None]


def test_empty_optional_column_is_ignored(read):
    assert read("path,label,speaker\na.wav,x,\n").speakers is None


def test_unused_similar_column_warns(read):
    with pytest.warns(UserWarning, match="'main_speaker' is not used.*'speaker'"):
        read("path,label,main_speaker\na.wav,x,s1\n")
    with pytest.warns(UserWarning, match="'set' is not used"):
        assert read("path,label,set\na.wav,x,A\n").splits is None


def test_speakers_that_differ_only_in_case_warn(read):
    with pytest.warns(UserWarning, match="'Bo' and 'BO' count as different values of 'speaker'"):
        read("path,label,speaker\na.wav,x,Bo\nb.wav,x,BO\n")


def test_manifest_in_another_encoding_needs_the_option(tmp_path):
    (path := tmp_path / "clips.csv").write_text("path,label\na.wav,café\n", encoding="cp1252")

    assert read_corpus(path, encoding="cp1252").labels == ["café"]
    with pytest.raises(ValueError, match="encoding"):
        read_corpus(path)


def test_equivalent_speaker_columns_are_accepted(read):
    assert read("path,label,speaker_id,speaker_name\na,x,1,Ada\nb,x,2,Bo\n").speakers == ["1", "2"]


def test_transcripts_are_labels_unless_there_is_label_column(read):
    corpus = read("path,transcript\na.wav,1  2 oh\n")
    assert (corpus.labels, corpus.subset([0]).is_transcribed) == (["1 2 oh"], True)
    assert read("path,label,transcript\na.wav,,1 2\n").is_transcribed
    corpus = read("path,label,transcript\na.wav,speech,1 2\n")
    assert (corpus.labels, corpus.is_transcribed) == (["speech"], False)


@pytest.mark.parametrize("name", ["manifest.csv", "Manifest.TSV"])
def test_directory_uses_its_manifest(tmp_path, name):
    create_files(tmp_path, "a/x.wav", "a/unlisted.wav")
    (tmp_path / name).write_text("path\tlabel\tsplit\na/x.wav\tb\ttest\n")

    assert read_corpus(tmp_path) == Corpus([AudioFile(tmp_path / "a/x.wav")], ["b"], splits=["test"])


def test_split_directories_are_not_labels(tmp_path):
    create_files(
        tmp_path, "nested/train/yes/a.wav", "nested/Test/no/b.wav", "flat/train/a.wav", "flat/test/b.wav"
    )

    corpus = read_corpus(tmp_path / "nested")
    assert sorted(zip(corpus.labels, corpus.splits, strict=True)) == [("no", "test"), ("yes", "train")]
    assert read_corpus(tmp_path / "flat").labels == ["test", "train"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\na.wav,x\n", "has no column 'path'"),
        ('"id","kind"\n"a.wav","x"\n', "has no column 'path' or 'label'"),
        ("path,label,Label\na.wav,x,y\n", "more than one column for 'label'"),
        ("path,label,subject,user\na,x,1,1\nb,x,1,2\n", "more than one column for 'speaker'"),
        ("path,label,offset\na.wav,x,1\n", "'offset' is ambiguous"),
        ("path,label,start_sample\na.wav,x,1\n", "'start_sample' is not a time"),
        ("path,label\n", "lists no clips"),
        ("path,label\na.wav,\n", r"row 2, column 2 \('label'\): the cell is empty"),
        ("path,label\n,x\n", r"row 2, column 1 \('path'\): the cell is empty"),
        ("path,label,speaker\na.wav,x,s\nb.wav,x,\n", r"row 3, column 3 \('speaker'\): the cell is empty"),
        ("path,label,split\na.wav,x,other\n", "'other' is not train, dev or test"),
        ("path,label,start\na.wav,x,1:30\n", "'1:30' is not a number. Times are in seconds"),
        ("path,label,start,end\na.wav,x,2,1\n", "row 2: the end, 1 s, is not after the start"),
        ("path,label,start\na.wav,x,1,5\n", "row 2: it has 4 cells"),
        ('path,label\na.wav,"x\nb.wav,y\n', "row 2: .*quotation marks"),
    ],
)
def test_invalid_manifest_is_rejected_with_cause(read, text, message):
    with pytest.raises(ValueError, match=rf"clips\.csv.*{message}"):
        read(text)


def test_directory_labels_visible_audio_by_subdirectory(tmp_path):
    create_files(
        tmp_path, "007/a.WAV", "007/._a.wav", "007/notes.txt", "NA/deep/b.flac", ".cache/c.wav", "README"
    )
    create_files(tmp_path, "__MACOSX/007/a.wav")
    clips = [AudioFile(tmp_path / "007/a.WAV"), AudioFile(tmp_path / "NA/deep/b.flac")]
    assert read_corpus(tmp_path) == Corpus(clips, ["007", "NA"])


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_link_to_parent_adds_no_clips(tmp_path):
    create_files(tmp_path, "x/a.wav", "y/b.wav")
    (tmp_path / "x/up").symlink_to("..")
    assert read_corpus(tmp_path).labels == ["x", "y"]


def test_unlabelled_clips_warn(tmp_path):
    create_files(tmp_path, "unlabelled.wav")
    with pytest.raises(ValueError, match="no subdirectory with audio"):
        read_corpus(tmp_path)
    create_files(tmp_path, "x/a.wav")
    with pytest.warns(UserWarning, match=r"unlabelled\.wav"):
        assert len(read_corpus(tmp_path)) == 1


def test_real_manifest(data_dir):
    corpus = read_corpus(data_dir / "digits-arabic/manifest.csv")
    assert (len(corpus), corpus.splits.count("train"), len(set(corpus.speakers))) == (800, 100, 20)
