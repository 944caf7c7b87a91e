"""A cluster's record straight from Postgres. It is imported only when used, since SQLAlchemy is slow to load."""

from datetime import datetime
from typing import Any

from faultledger.audit import explain
from faultledger.audit.evidence import kept_out_by, node_evidence
from faultledger.audit.review import review
from faultledger.audit.stored_cluster import StoredCluster
from faultledger.core import views
from faultledger.store.admin import clusters
from faultledger.store.fold.state import load_engine
from faultledger.store.history import reports
from faultledger.store.history.results import DecisionExplanation, NodeExplanation, Rows, Summary, TableName
from faultledger.store.history.review_types import Evidence, Review


class Database(StoredCluster):
    def cluster_names(self) -> list[str]:
        return clusters.cluster_names(self.connection)

    def explain_node(self, node: str, at: datetime | None, limit: int) -> NodeExplanation:
        state = load_engine(self.connection, self.cluster).engine.state
        view = views.node(state, node, clusters.live_time(self.connection, self.cluster))
        return explain.explain_node(self.connection, self.cluster, node, view, at, limit)

    def explain_decision(self, seq: int) -> DecisionExplanation:
        return explain.explain_decision(self.connection, self.cluster, seq)

    def summary(self) -> Summary:
        return reports.summary(self.connection, self.cluster)

    def table(self, name: TableName, limit: int | None = None) -> Rows:
        return reports.table(self.connection, self.cluster, name, limit)

    def review(
        self, since: datetime | None, until: datetime | None, gpus_per_node: int | None, limit: int | None
    ) -> Review:
        return review(self.connection, self.cluster, since, until, gpus_per_node, limit)

    def evidence(self, node: str, since: datetime | None) -> Evidence:
        def present() -> list[str]:
            return kept_out_by(load_engine(self.connection, self.cluster).engine.state, node)

        return node_evidence(self.connection, self.cluster, node, since, present)

    def policy(self) -> dict[str, Any]:
        return views.policy(load_engine(self.connection, self.cluster).engine.state).policy
