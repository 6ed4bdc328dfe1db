"""What a trainer's models share: the other trainers, the files, and what the docs leave open."""

import fleetfeed as ff
from model.rows import SLOTS, Row, joined, table_of


def require(condition, error=ff.ConfigError):
    if not condition:
        raise error("the model refuses this call")


class Peers:
    """The trainers that take part in a call. Without a fleet, that is this one alone."""

    def __init__(self, fleet=None):
        self.fleet = None if fleet is ff.ALONE else fleet
        self.rank = self.fleet.worker_index() if self.fleet else 0
        self.size = self.fleet.worker_num() if self.fleet else 1
        self.are_several = self.size > 1

    def gather(self, offer):
        """What `offer` returns on each rank. A call that one refuses fails on the others too."""
        own = None
        try:
            own = offer()
        finally:
            offers = self.fleet.util.all_gather(own) if self.are_several else [own]
        require(None not in offers, ff.FleetError)
        return offers

    def shares(self, offer):
        """`offer` gives terms on which the ranks must agree, and a list of instances."""
        terms, shares = zip(*self.gather(offer), strict=True)
        require(all(each == terms[0] for each in terms), ff.FleetError)
        return [[tuple(Row(*row) for row in rows) for rows in share] for share in shares]


class World:
    def __init__(self, fleet, files):
        """`files` has the ids in each file that can be read. They must rise with the paths."""
        self.fleet, self.files, self.everyone = fleet, files, Peers(fleet)
        self.drawn_seed = None  # No model can foresee it, so the walk supplies the product's.
        self._oracle = ff.InMemoryDataset()
        self._oracle.init(batch_size=1000, use_var=SLOTS)

    def share_of(self, paths):
        """The docs fix no share of the files, so freshly loaded data shows it."""
        self._oracle.set_filelist(paths, share_among=self.fleet)
        self._oracle.load_into_memory()
        own = self._oracles_ids()
        everyones = joined(self.everyone.gather(lambda: own))
        assert sorted(everyones) == sorted(joined(self.files[path] for path in paths))
        return own

    def shuffled_locally(self, instances, seed, forms_by=None):
        """Nor do they fix a local order. That of newly formed groups follows their keys."""
        ids = [instance[0].id for instance in instances] if forms_by else range(len(instances))
        self._oracle.update_settings(group_by=forms_by)
        self._oracle.set_data(table_of(ids))
        self._oracle.load_into_memory()
        self._oracle.local_shuffle(seed)
        new_ids, instance_of = self._oracles_ids(), dict(zip(ids, instances, strict=True))
        assert sorted(new_ids) == sorted(ids)
        return [instance_of[id] for id in new_ids]

    def _oracles_ids(self):
        return joined(batch["id"].ravel().tolist() for batch in self._oracle)
