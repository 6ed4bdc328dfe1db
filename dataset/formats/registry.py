"""The reader of each `data_format`."""

from fleetfeed.dataset.formats.delimited import CriteoReader, CsvReader
from fleetfeed.dataset.formats.reader import Reader
from fleetfeed.dataset.formats.tables import ParquetReader
from fleetfeed.dataset.formats.text import MultiSlotReader, PairsReader
from fleetfeed.dataset.options import DataFormat

READERS: dict[DataFormat, type[Reader]] = {
    "multislot": MultiSlotReader,
    "slot:value": PairsReader,
    "value:slot": PairsReader,
    "criteo": CriteoReader,
    "csv": CsvReader,
    "parquet": ParquetReader,
}
