"""Which GPUs a site config's sections mean, and how plans keep to its locks."""

import dataclasses
from functools import partial

import pytest

import wattsweep
from tests.support.standin import StandIn
from wattsweep.api.sweep import dry_run
from wattsweep.plans.plan import make_plan
from wattsweep.plans.resolve import resolve_plan
from wattsweep.plans.search_axes import search_axes, with_top_memory_left
from wattsweep.plans.stored import same_hardware
from wattsweep.selection import select_model
from wattsweep.updates import Note, ignore_update
from wattsweep_agents.backends.real import RealGpu
from wattsweep_agents.diagnosis.node import check_site_sections
from wattsweep_agents.guard.site import survey_site, unmatched_sections
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo, Source

H100 = "NVIDIA H100 80GB HBM3"
LOCKED = '[baseline."H100"]\ncore_lock_mhz = [345, 1410]\n'
QUICK = {"engine": "inline", "preset": "quick", "precision": "90%"}


def gpu(model, uuid="GPU-1a"):
    return GpuInfo(uuid, 0, model, "node", Source.NVML)


@pytest.fixture
def config(tmp_path, monkeypatch):
    path = tmp_path / "site.toml"
    path.touch(mode=0o644)
    path.write_text(LOCKED)
    monkeypatch.setenv("WATTSWEEP_SITE_CONFIG", str(path))
    return path


@pytest.fixture
def gpus(tmp_path, config):
    with StandIn(tmp_path / "nvml", 2, core_lock_low=345, core_lock_high=1410).activate() as gpus:
        yield gpus


def write_sections(config, **locks_mhz):
    sections = (f'[baseline."{name}"]\ncore_lock_mhz = {mhz}\n' for name, mhz in locks_mhz.items())
    config.write_text("".join(sections))


def planned(**options):
    plan = dry_run(command=["true"], **options)
    cores_mhz = sorted({point.core_mhz for point in plan.points if point.core_mhz})
    return plan, cores_mhz, " ".join(plan.notes)


@pytest.mark.parametrize("name", ["H100", "h100", " h100 ", "80gb", "a100, h100", "HBM", H100])
def test_a_section_matches_what_gpu_model_selects(config, name):
    write_sections(config, **{name: 900})
    fleet = [gpu(model) for model in (H100, "NVIDIA A100-SXM4-40GB", "Tesla T4", "NVIDIA H100 NVL")]
    locked = [each.model for each in survey_site(fleet).gpus if each.site_core_lock_mhz]
    assert locked == [each.model for each in select_model(fleet, name)]


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("NVIDIA A10", "NVIDIA A100-SXM4-40GB"),
        ("A10", "NVIDIA A10G"),
        ("H200", "NVIDIA GH200 480GB"),
        ("NVIDIA L4", "NVIDIA L40S"),
        ("NVIDIA H200", "NVIDIA H200 NVL"),
        ("NVIDIA GeForce RTX 3090", "NVIDIA GeForce RTX 3090 Ti"),
        ("", H100),
        ("a100,", H100),
        ("H.00", H100),
        ("GPU-1", H100),
    ],
)
def test_a_lock_does_not_land_on_another_model(config, name, other):
    write_sections(config, **{name: 900})
    survey = survey_site([gpu(other)])
    assert survey.gpus[0].site_core_lock_mhz is None
    assert f'[baseline."{name}"]' in unmatched_sections([survey])[0]


def test_the_closer_section_wins_in_any_order(config):
    names = ["all", "H100", "H100 80GB", H100, "gpu-1A"]
    for count in range(1, len(names) + 1):
        sections = [(name, 900 + rank) for rank, name in enumerate(names[:count])]
        for order in (sections, sections[::-1]):
            write_sections(config, **dict(order))
            assert survey_site([gpu(H100)]).gpus[0].site_core_lock_mhz[1] == 899 + count


def test_a_section_that_fits_any_node_is_no_mistake_and_uuids_do_not_hide_one(config):
    write_sections(config, **{f"GPU-f{n}": 900 for n in range(20)}, T4=900, H1OO=900)
    cause, fix = unmatched_sections([survey_site([gpu(H100)]), survey_site([gpu("Tesla T4")])])
    assert "T4" not in cause
    assert all(words in cause for words in ('[baseline."H1OO"]', "and 16 more"))
    assert f"{H100}, Tesla T4" in fix
    write_sections(config, all=900, H100=900)
    assert check_site_sections([gpu(H100)]) == []


def test_doctor_names_a_section_but_not_that_of_a_hidden_gpu(gpus, config, monkeypatch):
    write_sections(config, H200=900, **{gpus.uuids[1]: 900})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    (finding,) = (f for f in wattsweep.doctor().findings if f.check == "site config")
    assert finding.severity == "warning"
    assert '[baseline."H200"]' in finding.detail
    assert gpus.uuids[1] not in finding.detail


@pytest.mark.parametrize(
    ("core", "top_mhz"), [(None, 1410), ("600:max:12", 1410), ("all", 1410), ("900,1410", 1410)]
)
def test_grids_stay_under_the_lock(gpus, core, top_mhz):
    _, cores_mhz, notes = planned(core=core)
    assert cores_mhz[-1] == top_mhz
    assert len(cores_mhz) == {"all": 72, "900,1410": 2}.get(core, 12)
    assert "is above" not in notes


@pytest.mark.parametrize(("lock_mhz", "top_mhz"), [(1409, 1395), (600, 600), (5000, 1980)])
def test_a_lock_need_not_be_a_clock_of_the_gpu(gpus, config, lock_mhz, top_mhz):
    write_sections(config, all=[0, lock_mhz])
    _, cores_mhz, _ = planned()
    assert (len(cores_mhz), cores_mhz[-1]) == (12, top_mhz)


@pytest.mark.parametrize("core", ["1500", "900,1500", "900:1500", "1500:max:3"])
def test_a_named_clock_above_the_lock_is_kept_and_warned_of(gpus, core):
    _, cores_mhz, notes = planned(core=core)
    assert cores_mhz[-1] == 1500
    assert "--core 1500 is above the 1410 MHz that the site locks" in notes


def test_each_gpu_keeps_to_its_own_lock_and_a_job_to_the_lowest(gpus, config):
    write_sections(config, all=[345, 1410], **{gpus.uuids[1]: [345, 1200]})
    plan, _, _ = planned(core="max")
    tops = {point.gpu_uuids[0]: point.core_mhz for point in plan.points if point.core_mhz}
    assert tops == {gpus.uuids[0]: 1410, gpus.uuids[1]: 1200}
    assert planned(core="max", gpus_per_job=2)[1] == [1200]


def test_a_memory_lock_binds_too_and_so_do_the_core_clocks_that_it_allows(gpus, config):
    gpus.set(core_max_at_low_mem_mhz=1200)
    config.write_text("[baseline.all]\nmem_lock_mhz = 1593\n")
    assert {point.mem_mhz for point in planned(mem="all")[0].points} == {None, 1593}
    assert "--mem 2619 is above the 1593 MHz" in planned(mem="2619")[2]
    assert planned()[1][-1] == 1200


@pytest.mark.parametrize(
    ("more", "mems_mhz"), [("", {None, 1593}), ("mem_lock_mhz = 1593", {None})]
)
def test_a_search_stays_under_the_locks(gpus, config, more, mems_mhz):
    config.write_text(LOCKED + more)
    axes = partial(search_axes, refused=())
    resolved = resolve_plan(
        make_plan({"command": "true"}), ignore_update, group_size=None, default_axes=axes
    )
    (grid,) = with_top_memory_left(resolved).pools[0].grids.values()
    assert max(setting.core_mhz for setting in grid.settings) == 1410
    assert {setting.mem_mhz for setting in grid.settings} == mems_mhz


def test_a_faulty_config_is_told_in_a_dry_run_and_does_not_concern_an_observer(gpus, config):
    config.write_text("[baseline")
    assert "is not TOML" in planned(core="900")[2]
    assert planned(observe=True)[2] == ""


def test_a_run_is_not_resumed_under_another_lock():
    before = dataclasses.replace(gpu(H100), site_core_lock_mhz=(345, 1410))
    with pytest.raises(InputError, match="site's core lock"):
        same_hardware([before], [RealGpu(gpu(H100))])
    # A run of an earlier version records none.
    assert same_hardware([gpu(H100)], [RealGpu(before)])


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sweep", "tune"])
def test_warnings_come_before_any_change_and_the_lock_is_put_back(gpus, config, tmp_path, command):
    config.write_text(LOCKED + '[baseline."A100"]\ncore_lock_mhz = 900\n')
    found, early = gpus.state(0), []

    def keep_early_notes(update):
        if isinstance(update, Note) and not gpus.setter_calls():
            early.append(update.text)

    job = {"command": gpus.job(work=0.05), "gpus": 0, "core": 1500, **QUICK}
    getattr(wattsweep, command)(**job, out=tmp_path / "run", on_update=keep_early_notes)
    assert any('[baseline."A100"]' in note for note in early)
    assert any("above the 1410 MHz" in note for note in early)
    assert (1500, 1500) in {call.arguments for call in gpus.setter_calls()}
    assert gpus.state(0) == found
    assert wattsweep.open_run(tmp_path / "run").manifest.gpus[0].site_core_lock_mhz == (345, 1410)
