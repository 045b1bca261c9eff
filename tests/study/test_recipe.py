import re

import pytest

from stream_uap import InputError
from stream_uap.data.simulate import simulate
from stream_uap.study.run import run_study
from tests.study import kit


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('netwrok = "eegnet"', "did you mean 'network'"),
        ('network = "eegent"', "did you mean 'eegnet'"),
        ('colums = ["xi"]', "did you mean 'columns'"),
        ('defence = ["none", "amdit"]', "did you mean 'admit'"),
        ('method = "deepfol"', "did you mean 'deepfool'"),
        ('protocol = "withn"', "did you mean 'within'"),
        ('schedule = "lop"', "did you mean 'loop'"),
        ('play = "lockd"', "did you mean 'locked'"),
        ('target = "eror"', "did you mean 'error'"),
        ('show = ["acuracy"]', "did you mean 'accuracy'"),
        ('figures = ["curv"]', "did you mean 'curve'"),
        ("case = [{ xii = 0.1 }]", "did you mean 'xi'"),
        ('xi = "large"', "such as 0.2 or 2uV"),
        ("xi = -1", "xi must be"),
        ("xi = []", "the list is empty"),
        ("fold = 6", "fold must be from 1 to 5"),
        ("seed = -1", "seed must be"),
        ("placements = 0", "placements must be"),
        ("subject = 9", "unknown subject '9'"),
        ('size = "99x10"', "1 to 8 channels"),
        ('channels = "Cz,Qz"', "no channel Qz"),
        ("band = [90, 95]", "band must be"),
        ('tap = "raw"', "the raw tap"),
        ('method = "deepfool"\ntarget = "error"', "untargeted"),
        ('xi = [0.1, 0.2]\nrows = ["data"]', "differ in xi"),
        ('figures = ["curve"]', "set them"),
        ('xi = [1, 2]\ncompare = ["xi", "1", "3"]', "unknown xi '3'"),
        ('paper = "| x\\nern | =1+1"', "not a number"),
        (f"xi = {list(range(200))}\noffset = {list(range(200))}", "the limit is 10,000"),
        (f"xi = {list(range(200))}\nseed = {list(range(600))}", "1 to 1,000,000"),
        ('paradigm = "mi"', "have 0 cells"),
    ],
)
def test_a_wrong_table_is_refused_before_any_work(tmp_path, line, said):
    with pytest.raises(InputError, match=re.escape(said)):
        kit.run(tmp_path, f"[table.main]\n{line}")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            kit.DATA.replace("source", "sorce") + kit.TABLE,
            "data.sim: unknown key 'sorce' (did you mean 'source'",
        ),
        (kit.DATA.replace("simulated", "simulatd") + kit.TABLE, "did you mean 'simulated'"),
        (kit.DATA.replace("trials", "trails") + kit.TABLE, "did you mean 'trials'"),
        (kit.DATA.replace("60", '"many"') + kit.TABLE, "of a wrong type"),
        (kit.DATA + kit.TABLE.replace("table.", "tabel."), "did you mean 'table'"),
        (kit.DATA + kit.TABLE + "[train]\nstep = 3", "did you mean 'steps'"),
        (kit.DATA + '[table."../up"]', "names files"),
        (kit.DATA.replace("1, 2", "1") + '[table.t]\nprotocol = "cross"', "two subjects or more"),
        ('[data.d]\nfiles = { a = "gone.edf" }\n[table.t]\nxii = 1', "did you mean 'xi'"),
        ('[data.d]\nfiles = { a = "gone.edf" }\n[table.t]', "no gone.edf"),
        ('extends = "recipe.toml"', "extends itself"),
        ("title = ", "as TOML"),
        ("", "needs a [data.NAME]"),
    ],
)
def test_a_wrong_recipe_exits_2_in_one_line(cli, tmp_path, text, said):
    (tmp_path / "recipe.toml").write_text(text)
    code, out, err = cli("study", tmp_path / "recipe.toml")
    assert (code, out) == (2, "")
    assert said in err.splitlines()[-1]


def test_the_same_recording_cannot_be_two_subjects(tmp_path):
    simulate("ern", trials=20).save(tmp_path / "a.rec.npz")
    with pytest.raises(InputError, match="shares samples with subject a"):
        kit.run(tmp_path, data='[data.d]\nfiles = { a = "a.rec.npz", b = "a.rec.npz" }\n')


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    with pytest.raises(InputError, match="is not a study's folder"):
        kit.run(tmp_path, out=".")


def test_equal_work_is_planned_once(tmp_path):
    tables = """
    [table.a]
    xi = [0.1, 0.2]
    method = ["none", "matched", "tlm"]
    defence = ["none", "admit"]
    figures = []
    [table.b]
    network = "EEGNet"
    size = "100%x100%"
    offset = [0, 0.1]
    figures = []
    """
    twice = kit.DATA + kit.DATA.replace("sim]", "again]")
    planned = kit.run(tmp_path, tables, twice, dry_run=True).planned
    assert planned == {"victim": 10, "template": 10 * 2, "cell": 10 * (2 * (1 + 4) + 1)}


def test_a_substitute_never_has_its_victims_weights(tmp_path):
    table = '[table.t]\nfold = 1\nsubject = 1\nsubstitute = ["none", "eegnet"]\nfigures = []'
    assert kit.run(tmp_path, table, dry_run=True).planned == {"victim": 2, "template": 2, "cell": 2}


def test_a_recipe_extends_another_as_windows_saves_it(tmp_path):
    kit.recipe(tmp_path, kit.TABLE + "[table.other]", name="base.toml")
    (tmp_path / "own.toml").write_text('extends = "base.toml"\r\n[table.main]\r\nfold = 2\r\n', "utf-8-sig")
    assert run_study(tmp_path / "own.toml", tmp_path / "out", only="main", dry_run=True).cells == 2 * 3
