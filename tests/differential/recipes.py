"""The table of recipes. One is ``recipe(graph, operator)``, and returns a result or several."""

RECIPES = {}
WEIGHTS = {}


def draws(operators, weight=1):
    """Register a recipe. Operators with many cases have more weight."""

    def register(recipe):
        for operator in operators.split():
            assert operator not in RECIPES, operator
            RECIPES[operator], WEIGHTS[operator] = recipe, weight
        return recipe

    return register
