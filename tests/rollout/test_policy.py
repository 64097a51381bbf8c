import tomllib

import pytest

from tests.support.measured import measured
from wattsweep.api.recommend import emitted
from wattsweep_agents.guard.profiles import read_profile
from wattsweep_agents.rollout.policy import Job, draw_profile
from wattsweep_agents.rollout.slurm_job import job_of
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import recommend
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.setting import Setting

PROFILES = "profiles.eco.all.core_mhz = 1200\njobs.partitions.gpu = 'eco'\n"


@pytest.fixture
def site(tmp_path):
    def write(text):
        (tmp_path / "site.toml").write_text(text)
        return tmp_path / "site.toml"

    return write


def job(number=1, **fields):
    return Job(holder="", scheduler="slurm", job_id=str(number), **{"partition": "gpu"} | fields)


def chosen(path, **fields):
    return {n for n in range(300) if draw_profile(path, job(n, **fields)).gets_profile}


def test_a_tenth_runs_at_the_default_and_a_share_only_widens(site):
    few = chosen(site(PROFILES + "jobs.shares.eco = '5%'"))
    asking = chosen(site(PROFILES + "jobs.shares.eco = '5%'"), asked="eco")
    most = chosen(site(PROFILES + "jobs.shares.eco = 1"))
    assert 5 < len(few) < 25
    assert 255 < len(most) < 285
    assert few < most == asking


@pytest.mark.parametrize("fields", [{"asked": "off"}, {"partition": "cpu"}, {"namespace": "gpu"}])
def test_a_job_without_a_profile_is_in_no_draw(site, fields):
    assert draw_profile(site(PROFILES), job(**fields)) is None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("jobs.holdout = 10", "ambiguous"),
        ("jobs.holdout = '110%'", "cannot be"),
        ("jobs.holdout = true", "cannot be"),
        ("jobs.holdout = nan", "cannot be"),
        ("jobs.holdot = 0.1", "unknown key"),
        ("jobs.shares = 0.1", "must be a table"),
        ("jobs.shares.ecco = 0.1", "unknown key 'ecco'"),
    ],
)
def test_a_slip_in_the_config_is_named(site, line, words):
    with pytest.raises(InputError, match=words):
        draw_profile(site(PROFILES + line), job())


@pytest.mark.parametrize(
    ("comment", "asked"),
    [
        ("wattsweep=eco", "eco"),
        ("ticket=7;wattsweep=eco,x=1", "eco"),
        ("first line\nwattsweep=off", "off"),
        ("notwattsweep=eco", None),
        ("wattsweep=", None),
    ],
)
def test_the_name_is_found_among_other_words(comment, asked):
    variables = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1", "SLURM_JOB_COMMENT": comment}
    assert job_of(variables).asked == asked


def test_the_parts_of_a_heterogeneous_job_are_one_job_with_their_own_gpus():
    variables = {"SLURM_HET_JOB_ID": "7", "SLURMD_NODENAME": "n1"}
    first, second = (job_of({**variables, "SLURM_JOB_ID": own}) for own in "78")
    assert first.job_id == second.job_id
    assert first.holder != second.holder


def tuned(*workloads, **fields):
    settings = ((None, 400, {}), (900, 250, {"power_limit_w": 300.5}))
    rows = [
        measured(mhz, 1, power_w, workload=workload, **knobs, **fields)
        for workload in workloads
        for mhz, power_w, knobs in settings
    ]
    return recommend(rows, Goal())


def test_an_emitted_profile_can_be_appended_to_a_config_whatever_the_names(site):
    model = 'NVIDIA "H100"\n[access]'
    text = emitted(tuned("python train.py\n[access]", gpu_model=model), "profile")
    assert tomllib.loads(text).keys() == {"profiles"}
    profile = read_profile(site(PROFILES.strip() + text), "python-train-py-access")
    assert list(profile.sections.values()) == [Setting(900, None, 300.5)]


def test_a_simulated_profile_sets_nothing():
    assert tomllib.loads(emitted(tuned("a", source=Source.SIMULATED), "profile=eco")) == {}


@pytest.mark.parametrize(
    ("form", "words"),
    [("profile=eco", "with -w"), ("profile=a.b", "name"), ("profile=off", "opts out")],
)
def test_a_profile_that_would_break_the_config_is_refused(form, words):
    with pytest.raises(InputError, match=words):
        emitted(tuned("a", "b"), form)
