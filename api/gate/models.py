"""Gate's calls that load model files."""

from typing import TYPE_CHECKING

from narrowgate.api.gate import powers, prepare
from narrowgate.api.gate.base import GateBase
from narrowgate.api.wire.operation import ADMIN, Operation
from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import Fault, InvalidInput
from narrowgate.graph.base.names import parse_label
from narrowgate.graph.changes import loading
from narrowgate.graph.changes.loading import LoadReport
from narrowgate.graph.changes.model import Model
from narrowgate.loaders.documents import Document, Source, read_document
from narrowgate.loaders.fga.store import is_store
from narrowgate.loaders.imports import import_store
from narrowgate.loaders.model import is_shared, read_model

if TYPE_CHECKING:
    from narrowgate.graph.engine.engine import Engine


class ModelCalls(GateBase):
    @Operation(
        "POST /v1/models",
        ADMIN,
        prepare=prepare.model,
        confine=powers.inline_model,
        body_bytes=limits.FILE_BYTES,
    )
    def load(self, source: Source, name: str | None = None) -> LoadReport:
        """Apply a model file or mapping: the difference from the last load of `name`, all or nothing."""
        return self._load_document(read_document(source), name)

    @Operation("POST /v1/models/unload", ADMIN, takes_whole_graph=True)
    def unload(self, name: str) -> LoadReport:
        """End all that the model of this name made."""
        engine = self._engine
        with engine.writing_much("unload") as draft:
            return loading.unload(draft, engine.history, parse_label(name))

    def _load_document(self, document: Document, name: str | None = None) -> LoadReport:
        engine, name, model = model_to_load(self, document, name)
        try:
            with engine.writing_much("load") as draft:
                return loading.load(draft, engine.history, name, model)
        except InvalidInput as error:
            raise document.error(error.faults) from None


def model_to_load(gate: GateBase, document: Document, name: str | None) -> "tuple[Engine, str, Model]":
    name = parse_label((document.file.stem if document.file else "model") if name is None else name)
    if is_store(document):
        model = Model(gate.tenant, imports=[((), import_store(document.file or document.data))])
    else:
        model = read_model(document)
        model = model.of(gate.tenant) if is_shared(document) else model
    engine = gate._engine_for(model.tenant)
    if engine.tenant != model.tenant:
        message = f"the model is for {model.tenant}, and this gate is for {engine.tenant}"
        raise document.error([Fault(message, ("tenant",))])
    return engine, name, model
