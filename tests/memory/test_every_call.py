"""Every public call stays within the budget. A new one needs a case, or a reason to have none."""

import json
import os
import shutil
import subprocess
import sys

import every_call
import public_api
import pytest
from checkout import ROOT

import fleetfeed as ff

DATASETS = {"InMemoryDataset": ff.InMemoryDataset, "QueueDataset": ff.QueueDataset}
# Members of either dataset, or other names in full. A class stands for its members too.
WITHOUT_ROWS = {
    "only sets or gets a setting": """
        init update_settings set_filelist get_filelist shuffle_files set_current_phase set_date
        get_date get_thread_num get_trainer_num get_hdfs_config get_download_cmd get_data_feed_desc
        _init_distributed_settings _set_batch_size _set_download_cmd _set_enable_pv_merge
        _set_fea_eval _set_feed_type _set_fleet_send_batch_size _set_fleet_send_sleep_seconds
        _set_generate_unique_feasigns _set_hdfs_config _set_input_type _set_merge_by_lineid
        _set_merge_by_sid _set_parse_content _set_parse_ins_id _set_parse_logkey _set_pipe_command
        _set_pv_batch_size _set_queue_num _set_rank_offset _set_shuffle_by_uid _set_thread
        _set_uid_slot _set_use_ps_gpu _set_use_var""",
    "is a setting, as an attribute": " ".join(
        name
        for name in dir(ff.QueueDataset)
        if isinstance(getattr(ff.QueueDataset, name), property) and name[0] != "_"
    ),
    "gives what an earlier call noted": """
        get_skipped_lines QueueDataset.get_left_out_size Loader.epoch gen_uni_feasigns
        local_shard_num""",
    "makes an empty dataset": """
        fleetfeed.DatasetBase fleetfeed.DatasetFactory fleetfeed.FileInstantDataset
        fleetfeed.InMemoryDataset fleetfeed.QueueDataset""",
    "describes slots, settings or features": """
        fleetfeed.DataFeedDesc fleetfeed.Expression fleetfeed.Features fleetfeed.FeedVar
        fleetfeed.Slot fleetfeed.col fleetfeed.criteo_slots fleetfeed.cross fleetfeed.later_rows
        fleetfeed.negatives""",
    "is a result, which belongs to the caller": """
        fleetfeed.Batch fleetfeed.Ragged fleetfeed.ShuffleReport fleetfeed.SkippedLines
        fleetfeed.Profile fleetfeed.SlotProfile fleetfeed.Statistics fleetfeed.Vocabulary""",
    "holds one line or batch of the caller's at a time": """
        fleetfeed.DataFeeder fleetfeed.MultiSlotDataGenerator
        fleetfeed.MultiSlotStringDataGenerator _check_use_var_with_data_generator""",
    "belongs to the fleet, whose messages have a size limit": """
        fleetfeed.ALONE fleetfeed.Fleet fleetfeed.init""",
    "is an error": """
        fleetfeed.ConfigError fleetfeed.DataError fleetfeed.FleetError fleetfeed.FleetFeedError
        fleetfeed.ShuffleInDoubt""",
}


def public_calls():
    """With the members of datasets and loaders. Inherited ones are listed for `DATASETS` only."""
    found = public_api.top_level("fleetfeed") | public_api.top_level("fleetfeed.metrics")
    calls, inherited = set(found), public_api.members(ff.QueueDataset)
    for value in found.values():
        if isinstance(value, type) and issubclass(value, (ff.DatasetBase, ff.Loader)):
            is_listed = value is ff.Loader or value in DATASETS.values()
            members = public_api.members(value) - (set() if is_listed else inherited)
            calls |= {f"{value.__name__}.{member}" for member in members}
    return calls


@pytest.mark.timeout(600)
def test_every_public_call_stays_within_the_budget(tmp_path):
    calls = public_calls()
    covered = {call for case in every_call.CASES.values() for call in case.calls}
    for name in " ".join(WITHOUT_ROWS.values()).split():
        covered |= {f"{kind}.{name}" for kind in DATASETS} & calls or {name}
    assert calls == covered

    command = [sys.executable, every_call.__file__, tmp_path]
    path = os.pathsep.join([str(ROOT / "tests/support"), *sys.path])
    try:
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path})
    finally:
        shutil.rmtree(tmp_path)
    reports = [json.loads(line) for line in printed.splitlines()]
    assert [each["case"] for each in reports] == list(every_call.CASES)
    failures = [each for each in reports if "error" in each or each["rise"] > each["allowed"]]
    assert not failures, "\n".join(
        f"{each['case']}: {each.get('error', each)}" for each in failures
    )
