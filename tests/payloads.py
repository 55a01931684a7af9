"""A table's rows as the bodies that model servers take and give.

Each writer takes columns as lists. `benchmarks/model_servers.py` holds them to real servers.
"""


def rows(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in rows(columns)]


def tensor(name, shape, data):
    datatype = {str: "BYTES", int: "INT64"}.get(type(data[0]), "FP64")
    parameters = {"parameters": {"content_type": "str"}} if datatype == "BYTES" else {}
    return {"name": name, "shape": shape, "datatype": datatype, **parameters, "data": data}


def matrix(name, values, nested=False):
    data = values if nested else [value for row in values for value in row]
    return tensor(name, [len(values), len(values[0])], data)


def v2_by_column(columns):
    inputs = [tensor(name, [len(values)], values) for name, values in columns.items()]
    return {"parameters": {"content_type": "pd"}, "inputs": inputs}


def v2_by_column_of_one(columns):
    inputs = [tensor(name, [len(values), 1], values) for name, values in columns.items()]
    return {"parameters": {"content_type": "pd"}, "inputs": inputs}


def seldon_tensor(values):
    flat = matrix("", values)
    return {"tensor": {"shape": flat["shape"], "values": flat["data"]}}


# These keep the columns' names, and take text.
NAMED = {
    "v2 by column": v2_by_column,
    "v2 by column [n, 1]": v2_by_column_of_one,
    "v1 objects": lambda columns: {"instances": records(columns)},
    "v1 by column": lambda columns: {"inputs": columns},
    "seldon ndarray": lambda columns: {"data": {"names": [*columns], "ndarray": rows(columns)}},
    "mlflow split": lambda columns: {
        "dataframe_split": {"columns": [*columns], "data": rows(columns)}
    },
    "mlflow records": lambda columns: {"dataframe_records": records(columns)},
    "by column": dict,
}

# These take numbers. Each comes with the name that its columns get.
NUMERIC = {
    "v2 flat": ("input-0[{at}]", lambda columns: {"inputs": [matrix("input-0", rows(columns))]}),
    "v2 nested": (
        "input-0[{at}]",
        lambda columns: {"inputs": [matrix("input-0", rows(columns), nested=True)]},
    ),
    "v2 dotted": ("input.1[{at}]", lambda columns: {"inputs": [matrix("input.1", rows(columns))]}),
    "v1 arrays": ("instances[{at}]", lambda columns: {"instances": rows(columns)}),
    "v1 tensor": ("inputs[{at}]", lambda columns: {"inputs": rows(columns)}),
    "seldon tensor": (
        "{name}",
        lambda columns: {"data": {"names": [*columns], **seldon_tensor(rows(columns))}},
    ),
    "seldon unnamed": ("inputs[{at}]", lambda columns: {"data": {"ndarray": rows(columns)}}),
}

REQUESTS = {name: ("{name}", write) for name, write in NAMED.items()} | NUMERIC


def v2_response(probabilities):
    output = matrix("predict_proba", probabilities) | {"parameters": {"content_type": "np"}}
    return {"model_name": "model", "id": "1", "parameters": {}, "outputs": [output]}


def seldon_response(probabilities):
    names = [f"t:{at}" for at in range(len(probabilities[0]))]
    return {"data": {"names": names, "ndarray": probabilities}, "meta": {}}


def response(request, probabilities):
    """Return the name of the probabilities, and the response to a kind of request."""
    if request.startswith("v2"):
        return "predict_proba", v2_response(probabilities)
    if request.startswith("seldon"):
        return "outputs", seldon_response(probabilities)
    key = "outputs" if request in ("v1 by column", "v1 tensor") else "predictions"
    return key, {key: probabilities}
