"""The methods that tagbed ships, and the user's own."""

from os import PathLike

from tagbed.calib.method import Method
from tagbed.calib.methods.boosted import DoubleBLifeTime, SubjetLifeTime, SubjetNegativeTag
from tagbed.calib.methods.iterative_fit import IterativeFit
from tagbed.calib.methods.joint_likelihood import JointLikelihood
from tagbed.calib.methods.kin import Kin
from tagbed.calib.methods.lifetime import LifeTime
from tagbed.calib.methods.likelihood import CombinatorialLikelihood
from tagbed.calib.methods.matrix import MatrixMethod
from tagbed.calib.methods.negative_tag import NegativeTag
from tagbed.calib.methods.ptrel import PtRel
from tagbed.calib.methods.single_lepton_tnp import SingleLeptonTagAndProbe
from tagbed.calib.methods.system8 import System8
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.calib.methods.tag_count import TagCount
from tagbed.calib.methods.top_mistag import TopMistag
from tagbed.calib.methods.transport import Transport
from tagbed.calib.methods.ttbar_charm import TtbarCharm
from tagbed.calib.methods.w_plus_c import WPlusCharm
from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError, choose
from tagbed.core.scripts import defined_by

_SHIPPED: tuple[Method, ...] = (
    TagAndProbe(),
    CombinatorialLikelihood(),
    Kin(),
    TagCount(),
    SingleLeptonTagAndProbe(),
    IterativeFit(),
    NegativeTag(),
    PtRel(),
    LifeTime(),
    System8(),
    WPlusCharm(),
    TtbarCharm(),
    SubjetNegativeTag(),
    SubjetLifeTime(),
    DoubleBLifeTime(),
    TopMistag(),
    MatrixMethod(),
    JointLikelihood(),
    Transport(),
)
METHODS = {method.name: method for method in _SHIPPED}


def find_method(method: str | PathLike[str] | Method) -> Method:
    """A shipped method by its name, or the user's own: an object, or a script FILE.py that defines `method`."""
    if isinstance(method, PathLike) or (isinstance(method, str) and method.lower().endswith(".py")):
        if isinstance(own := defined_by(as_path(method), "method"), str | None):
            raise InputError(f"{method} must define method = MyMethod()")
        method = own
    if isinstance(method, str):
        return METHODS[choose("method", method, METHODS)]
    if not isinstance(method, Method):
        raise InputError("a method is a name, or an instance of a subclass of tagbed.calib.method.Method")
    if missing := [name for name in Method.__annotations__ if not hasattr(method, name)]:
        raise InputError(f"the method {type(method).__name__} must state its {' and '.join(missing)}")
    return method
