def respell_for(target, model, probes, context):
    return model
