"""The reader of each `data_format`."""

from fleetfeed.dataset.formats.columnar import ArrowReader, OrcReader, ParquetReader
from fleetfeed.dataset.formats.delimited import CriteoReader, CsvReader
from fleetfeed.dataset.formats.reader import Reader
from fleetfeed.dataset.formats.text import (
    JsonLinesReader,
    LibsvmReader,
    MultiSlotReader,
    PairsReader,
)
from fleetfeed.dataset.formats.tfrecord import TfRecordReader
from fleetfeed.dataset.setting_values import DataFormat

READERS: dict[DataFormat, type[Reader]] = {
    "multislot": MultiSlotReader,
    "slot:value": PairsReader,
    "value:slot": PairsReader,
    "criteo": CriteoReader,
    "csv": CsvReader,
    "libsvm": LibsvmReader,
    "libffm": LibsvmReader,
    "jsonl": JsonLinesReader,
    "parquet": ParquetReader,
    "orc": OrcReader,
    "arrow": ArrowReader,
    "tfrecord": TfRecordReader,
}
