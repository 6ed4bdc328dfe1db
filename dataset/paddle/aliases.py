"""Paddle's underscored names, each a thin alias. docs/paddle/names.md lists them."""

import os
from collections.abc import Iterable
from typing import Any, NoReturn

from fleetfeed.common import checks
from fleetfeed.dataset.paddle.attributes import Attributes
from fleetfeed.dataset.paddle.generator_check import check_generator
from fleetfeed.dataset.paddle.refusals import refuse
from fleetfeed.dataset.schema.variables import variable_list


class BaseAliases(Attributes):
    def _set_batch_size(self, batch_size: int) -> None:
        """Stands for `update_settings(batch_size=...)`."""
        self.update_settings(batch_size=batch_size)

    def _set_thread(self, thread_num: int) -> None:
        """Stands for `update_settings(thread_num=...)`."""
        self.update_settings(thread_num=thread_num)

    def _set_use_var(self, var_list: Iterable[Any]) -> None:
        """Stands for `update_settings(use_var=...)`."""
        self.update_settings(use_var=var_list)

    def _set_pipe_command(self, pipe_command: str) -> None:
        """Stands for `update_settings(pipe_command=...)`."""
        self.update_settings(pipe_command=pipe_command)

    def _set_input_type(self, input_type: int) -> None:
        """Stands for `update_settings(input_type=...)`."""
        self.update_settings(input_type=input_type)

    def _set_uid_slot(self, uid_slot: str) -> None:
        """Stands for `update_settings(uid_slot=...)`."""
        self.update_settings(uid_slot=uid_slot)

    def _set_hdfs_config(self, fs_name: str, fs_ugi: str) -> None:
        """Stands for `update_settings(fs_name=..., fs_ugi=...)`."""
        self.update_settings(fs_name=fs_name, fs_ugi=fs_ugi)

    def _set_download_cmd(self, download_cmd: str) -> None:
        """Stands for `update_settings(download_cmd=...)`."""
        self.update_settings(download_cmd=download_cmd)

    def _set_use_ps_gpu(self, use_ps_gpu: object) -> None:
        """Stands for assigning `use_ps_gpu`."""
        self.use_ps_gpu = use_ps_gpu

    def _check_use_var_with_data_generator(
        self, var_list: Iterable[Any], data_generator_class: Any, test_file: str | os.PathLike[str]
    ) -> None:
        """Raises `ConfigError` if the generator's samples for a file do not fit the slots."""
        variables = variable_list("var_list", var_list)
        check_generator(variables, data_generator_class, checks.path("test_file", test_file))

    def _prepare_to_run(self) -> NoReturn:
        """The first thing that Paddle's executor asks of a dataset."""
        refuse("executor", "call fleetfeed.paddle.train_from_dataset(exe, program, dataset)")


class InMemoryAliases(BaseAliases):
    def _init_distributed_settings(self, **settings: Any) -> None:
        """Stands for `update_settings`."""
        self.update_settings(**settings)

    def _set_feed_type(self, data_feed_type: str) -> None:
        """Stands for `update_settings(data_feed_type=...)`."""
        self.data_feed_type = data_feed_type

    def _set_queue_num(self, queue_num: int) -> None:
        """Stands for `update_settings(queue_num=...)`."""
        self.update_settings(queue_num=queue_num)

    def _set_parse_ins_id(self, parse_ins_id: bool) -> None:
        """Stands for `update_settings(parse_ins_id=...)`."""
        self.update_settings(parse_ins_id=parse_ins_id)

    def _set_parse_content(self, parse_content: bool) -> None:
        """Stands for `update_settings(parse_content=...)`."""
        self.update_settings(parse_content=parse_content)

    def _set_parse_logkey(self, parse_logkey: bool) -> None:
        """Stands for `update_settings(parse_logkey=...)`."""
        self.update_settings(parse_logkey=parse_logkey)

    def _set_fleet_send_batch_size(self, fleet_send_batch_size: int = 1024) -> None:
        """Stands for `update_settings(fleet_send_batch_size=...)`."""
        self.update_settings(fleet_send_batch_size=fleet_send_batch_size)

    def _set_fleet_send_sleep_seconds(self, fleet_send_sleep_seconds: float = 0) -> None:
        """Stands for `update_settings(fleet_send_sleep_seconds=...)`."""
        self.update_settings(fleet_send_sleep_seconds=fleet_send_sleep_seconds)

    def _set_merge_by_lineid(self, merge_size: int = 2) -> None:
        """Stands for `update_settings(merge_size=...)`, where 0 means "any"."""
        self.merge_size = checks.integer("merge_size", merge_size, 0) or "any"

    def _set_shuffle_by_uid(self, enable_shuffle_uid: bool) -> None:
        """Stands for `update_settings(shuffle_by_uid=...)`."""
        self.update_settings(shuffle_by_uid=enable_shuffle_uid)

    def _set_fea_eval(self, record_candidate_size: int, fea_eval: bool = True) -> None:
        """Stands for `update_settings(fea_eval=..., candidate_size=...)`."""
        size: Any = {"candidate_size": record_candidate_size} if fea_eval else {}
        self.update_settings(fea_eval=fea_eval, **size)

    def _set_enable_pv_merge(self, enable_pv_merge: bool) -> None:
        """Stands for `update_settings(enable_pv_merge=...)`."""
        self.update_settings(enable_pv_merge=enable_pv_merge)

    def _set_merge_by_sid(self, merge_by_sid: bool) -> None:
        """Stands for `update_settings(merge_by_sid=...)`."""
        self.update_settings(merge_by_sid=merge_by_sid)

    def _set_pv_batch_size(self, pv_batch_size: int) -> None:
        """Stands for `update_settings(pv_batch_size=...)`."""
        self.update_settings(pv_batch_size=pv_batch_size)

    def _set_rank_offset(self, rank_offset: str) -> None:
        """Stands for `update_settings(rank_offset=...)`."""
        self.update_settings(rank_offset=rank_offset)
