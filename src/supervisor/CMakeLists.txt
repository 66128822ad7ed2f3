agentbox_module(supervisor changes covers findings home nesting packages ssh stdio trace)
