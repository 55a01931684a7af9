"""The workload's Avro and Protobuf schemas. Peers import this too."""


def avro_schema(numeric, categorical):
    kinds = {"timestamp": "long", "score": "double"}
    kinds |= dict.fromkeys(numeric, "double") | dict.fromkeys(categorical, "string")
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    return {"type": "record", "name": "Event", "fields": fields}


def message_class(schema):
    """Return the Protobuf message that has an Avro schema's fields."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    kinds = {"long": field.TYPE_INT64, "double": field.TYPE_DOUBLE, "string": field.TYPE_STRING}
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    message = file.message_type.add(name=schema["name"])
    for number, each in enumerate(schema["fields"], 1):
        message.field.add(name=each["name"], number=number, type=kinds[each["type"]])
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(schema["name"]))
