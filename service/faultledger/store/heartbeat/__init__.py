"""When each agent, `apply`, pager and worker last showed that it is alive."""
