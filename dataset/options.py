"""The settings as users pass them. `make options` writes this from their declarations."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from fleetfeed.dataset.setting_values import (
    DataFeedType,
    DataFormat,
    Descriptor,
    LastBatch,
    Transport,
    UseVar,
)


class PaddleOptions(TypedDict, total=False):
    """The settings that only Paddle's programs and files need. They are passed like any other.

    Attributes:
        data_feed_type: "MultiSlotFileInstantDataFeed" reads binary records. Paddle's other three
            names all read text. The default depends on the dataset's class.
        input_type: With 1, each line is a whole batch. 0 by default.
        drop_zeros: Remove the id 0, and floats below 1e-6 in magnitude, from ragged slots, and put
            one 0 into a slot that is then empty, as Paddle does in memory. False by default.
        parse_ins_id: Each row has an instance id, for `batch.ins_ids`. False by default.
        parse_content: Each row has a content field, for `batch.contents`. False by default.
        parse_logkey: Each row has a logkey, for `batch.search_ids` and others. False by default.
        fs_name: Hadoop's `fs.default.name`, for `hdfs:` and `afs:` paths. Unset by default.
        fs_ugi: Hadoop's `hadoop.job.ugi`. Unset by default.
        download_cmd: A command that prints such a file. The default, "cat", uses hadoop.
        fleet_send_batch_size: The most rows in one gRPC message of a shuffle. With None, the
            default, or "auto", each message is filled up to 1 MiB.
        fleet_send_sleep_seconds: A pause after each gRPC message to a peer. None by default.
        merge_size: Merge each group of this many rows with the same instance id, or of "any"
            number, in the first global shuffle. Set it before the load. -1, the default, is off.
        uid_slot: The slot that holds the user id, for `shuffle_by_uid`.
        shuffle_by_uid: Send all rows with the same uid to the same trainer. False by default.
        data_feed_desc: A Paddle descriptor, or its path, that supplies slots and other settings.
        enable_pv_merge: Turns Paddle's page views on. False by default.
        merge_by_sid: Whether a page view is all rows with one search id, the default, or one row.
        pv_batch_size: Page views per batch in phase 1. 32 by default.
        rank_offset: The name of the matrix of ranks in phase 1. "rank_offset" by default.
        fea_eval: Allow `slots_shuffle`. False by default.
        candidate_size: The number of donor rows in `slots_shuffle`. 10000 by default.
        queue_num: Paddle's name for `prefetch_batches`. -1 is the default.
    """

    data_feed_type: DataFeedType
    input_type: int
    drop_zeros: bool
    parse_ins_id: bool
    parse_content: bool
    parse_logkey: bool
    fs_name: str
    fs_ugi: str
    download_cmd: str
    fleet_send_batch_size: int | Literal["auto"] | None
    fleet_send_sleep_seconds: float | None
    merge_size: int | Literal["any"]
    uid_slot: str
    shuffle_by_uid: bool
    data_feed_desc: Descriptor | str | os.PathLike[str] | None
    enable_pv_merge: bool
    merge_by_sid: bool
    pv_batch_size: int
    rank_offset: str
    fea_eval: bool
    candidate_size: int
    queue_num: int | None


class Options(PaddleOptions, total=False):
    """The settings that `init` takes as keywords, as `read` and `update_settings` do.

    Attributes:
        data_format: How files are parsed: "multislot", "slot:value", "value:slot", "criteo", "csv",
            "libsvm", "libffm", "jsonl", "parquet", "orc", "arrow" or "tfrecord". The default is
            "multislot", or in `read` what the files' suffix says.
        delimiter: What stands between CSV cells: up to eight characters. By default, comma,
            semicolon, tab, `|`, `::` and Hive's Ctrl-A are tried.
        quote: The character around CSV cells. `"` by default; "" if quotes are plain text.
        escape: The character before a quote inside a quoted cell, such as Spark's backslash. By
            default, such a quote is doubled. With `quote=""`, it escapes delimiters.
        column_names: The names of the columns, for CSV files without a header.
        header: Whether CSV files have a header: "none", "once", or "repeated" in files that were
            joined. With "auto", the default, a file that does not tell is an error.
        index_column: Whether CSV rows begin with an index that has no name in the header, as R
            writes them. With None, the default, such rows are an error.
        list_separator: The `separator` of every slot that can hold several values and has none of
            its own, such as "|" for `1|2|3`. Unset by default.
        decimal: The decimal mark in text: "." (the default) or ",".
        multiline: Quoted CSV cells may hold line breaks anywhere. Such a file is never split among
            threads or ranks. Set it only if an error asks for it. False by default.
        missing_value: Stands for a missing value in a dense slot of floats that has no `default`.
            With None, the default, that is an error, or 0 in Criteo's format.
        null_values: The words that mean a missing value in any slot, besides an empty cell and
            `\\N`. By default, `NA`, `NULL` and their kin do, but not in slots of text.
        time_format: How times are spelt besides ISO 8601, as for `strptime`: "%d/%m/%Y %H:%M". For
            times of digits alone, map slots to their formats: `{"hour": "%y%m%d%H"}`.
        id_base: The base of the ids in Criteo's format: 16 or 10. With None, the default, the files
            tell, and must agree.
        on_error: What a bad line does: "raise" (the default) or "skip".
        max_errors: The most lines that one trainer skips in a load or pass. 100 by default.
        storage_options: Passed to fsspec for URLs, for example an endpoint or credentials.
        extra_tokens: What to do with anything after a line's last slot or column: "error" (the
            default) or "ignore".
        last_batch: What to do with rows that do not fill a batch: "keep" (the default), "drop" or
            "pad".
        prefetch_batches: How many batches are built ahead, by as many threads, up to `thread_num`.
            2 by default; 0 for none.
        shuffle_buffer: A `QueueDataset` shuffles this many consecutive rows at a time, by the seed
            and epoch of `shuffle_files`. With 0, the default, rows come in the order of their file.
        memory_limit: The most bytes that the dataset may take, for its rows or its `shuffle_buffer`
            and for the work of any call. Batches and other results come on top. By default, the
            available memory.
        spill_dir: A folder on a disk, for whatever passes `memory_limit`, in a stream too. That is
            then by default half of this trainer's part of the available memory. With None, the
            default, such a call is refused.
        cache_dir: A folder that keeps each file's parsed rows, so that later loads and passes, in
            this job or another, need not parse it again. None by default.
        cache_limit: The most bytes in that folder. The least recently used entries go first. With
            None, the default, there is no limit.
        cache_tag: Any text, which becomes part of an entry's key. A `pipe_command` needs one:
            change it whenever the command's script does.
        transport: With "grpc", a shuffle sends every row by gRPC. With "auto", the trainers of one
            host share memory instead. The default is the variable FLEETFEED_TRANSPORT, or else
            "auto".
        group_by: A slot with one id or string, or "search_id" for the logkey's. A shuffle then
            moves all rows with the same value as one, and `batch_size` counts such groups. None by
            default.
        order_by: A slot with one value, by which a group's rows rise. Ties, and all rows if it is
            None, the default, keep the order of the files.

    Examples:
        >>> ds.init(use_var=slots, data_format="csv", list_separator="|", on_error="skip")
    """

    data_format: DataFormat
    delimiter: str
    quote: str
    escape: str
    column_names: Sequence[str]
    header: Literal["auto", "none", "once", "repeated"]
    index_column: bool | None
    list_separator: str
    decimal: Literal[".", ","]
    multiline: bool
    missing_value: float | None
    null_values: Sequence[str] | None
    time_format: str | Mapping[str, str]
    id_base: Literal[10, 16] | None
    on_error: Literal["raise", "skip"]
    max_errors: int
    storage_options: Mapping[str, Any]
    extra_tokens: Literal["error", "ignore"]
    last_batch: LastBatch
    prefetch_batches: int
    shuffle_buffer: int
    memory_limit: int | None
    spill_dir: str | os.PathLike[str] | None
    cache_dir: str | os.PathLike[str] | None
    cache_limit: int | None
    cache_tag: str
    transport: Transport
    group_by: str | None
    order_by: str | None


class AllOptions(Options, total=False):
    """The settings that `update_settings` takes: those above, and the first four of `init`.

    Attributes:
        batch_size: Rows per batch. 1 by default.
        thread_num: Threads that read files and build batches, which affects only the speed. 1 by
            default.
        use_var: The `Slot`s or Paddle variables to read, in the order of a line.
        pipe_command: A shell command that converts each file. The default, "cat", runs nothing.
    """

    batch_size: int
    thread_num: int
    use_var: UseVar
    pipe_command: str
