"""The table of recipes. It imports no torch, so the command can list the recipes without it."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from whitener_edge.arguments import check_choice
from whitener_edge.errors import ArgumentError
from whitener_edge.extras import require_extra

if TYPE_CHECKING:
    from whitener_edge.training.run import Recipe


class RecipeEntry(NamedTuple):
    location: str  # "module:Class" in this package
    options: tuple[str, ...] = ()  # the options of `train` that only some recipes take


RECIPES = {
    "edge": RecipeEntry("edge:EdgeRecipe", ("large",)),
    "temporal": RecipeEntry("temporal:TemporalRecipe", ("large",)),
    "whitenner": RecipeEntry("whitenner.recipe:WhitennerRecipe", ("preset", "width", "latents")),
    "iqa": RecipeEntry("iqa.recipe:IqaRecipe"),
    "dip-stop": RecipeEntry("iqa.recipe:DipStopRecipe"),
    "dip-start": RecipeEntry("dip_start:DipStartRecipe", ("preset",)),
}


def load_recipe(name: str, **options: object) -> "type[Recipe]":
    """Import a recipe, after checking that it takes those of `options` that are set."""
    check_choice("recipe", name, RECIPES)
    for option, value in options.items():
        if value and option not in RECIPES[name].options:
            others = [other for other, entry in RECIPES.items() if option in entry.options]
            raise ArgumentError(f"--{option} is only for train {' and train '.join(others)}")
    require_extra("train", "training")
    recipe: type[Recipe] = resolve_name(f"{__name__}.{RECIPES[name].location}")
    return recipe
