COMMENT ON SCHEMA audit IS 'Stable, read-only views of the log and of what followed from it.';
COMMENT ON FUNCTION audit.standings_at IS 'The targets that were not at release at that moment, after its decisions.';
COMMENT ON FUNCTION audit.losses_between IS
    'The rows of audit.losses for one cluster, cut to a period. A null start or end is no bound.';

-- "" describes the view itself. A column that a view leaves out has the text under "*".
DO $do$
DECLARE
    texts jsonb := $json${
"*": {
    "cluster": "The cluster's name.",
    "node": "The node's name, as the inventory spells it, else as first reported.",
    "node_key": "The node's name in lower case. Filter and join on this: it is indexed.",
    "device": "The device's id; null for the whole node.",
    "code": "The fault code.",
    "job": "The job's name.",
    "seq": "The decision's number within its cluster.",
    "shadow": "True in shadow mode, where nothing goes to the live stream.",
    "wanted": "The standing that the guard held back, if any.",
    "level": "The fault level behind the decision.",
    "codes": "The fault codes behind it.",
    "rule": "What set the outcome: level, a frequency rule's name, hold, self_heal, repair and so on.",
    "reason": "Why, in words.",
    "since": "When the target got this standing.",
    "id": "The sender's id for the entry. With source, it makes a repeat a duplicate.",
    "source": "Who sent it, in the sender's own words."
},
"clusters": {
    "": "A row for each cluster.",
    "imported": "True for history that import loaded. Its clock has stopped.",
    "observed_from": "The log time of the first entry, or that up to which archive has dropped the records.",
    "observed_until": "Now; for an imported cluster, the log time of the last entry.",
    "position": "The position of the last entry.",
    "archived": "Entries up to this position are in archive files, and not in these views."
},
"entries": {
    "": "The log: a row for each entry that is not archived.",
    "position": "1, 2, 3 and so on, in commit order.",
    "at": "Log time, which never goes back.",
    "type": "report, node, hold, release, policy, job, tick and so on.",
    "node": "The node, as the sender spelled it.",
    "device": "The device, as the sender spelled it.",
    "actor": "For an order or a policy, the name of the token that sent it.",
    "on_behalf_of": "For an order, the person in whose name it was sent.",
    "reason": "For an order or a policy, the reason given.",
    "skipped": "True if skip voided the entry.",
    "entry": "The whole entry.",
    "sent_by": "The name of the token that sent it. Null for the service's own, and for what release 0.1.0 logged with no actor."
},
"reports": {
    "": "A row for each report in the log, whatever it led to.",
    "position": "The report's place in the log.",
    "at": "Log time: when the service took it.",
    "node": "The node, as the reporter spelled it.",
    "device": "The device, as the reporter spelled it; null for the whole node.",
    "assertion": "occur, recover or once.",
    "time": "When it happened: reported_time, or at if that is earlier or there is none.",
    "reported_time": "The time as sent, from the reporter's clock.",
    "time_ahead": "True if reported_time is over 5 minutes ahead of at: the reporter's clock is wrong.",
    "level": "The level that the reporter gave, if any. The policy may overrule it.",
    "ttl": "The lifetime that the reporter gave, if any.",
    "message": "The reporter's text.",
    "labels": "The reporter's labels."
},
"decisions": {
    "": "A row for each decision, live or shadow.",
    "id": "CLUSTER:SEQ.",
    "time": "The log time of its entry, or the due time of its timer.",
    "action": "A standing (release, degrade, cordon, isolate), or repair, guard_tripped, stop_train and so on.",
    "node_action": "The worst standing on the node after this decision.",
    "causes": "Positions of the entries behind it: the first, and the latest 15.",
    "policy": "The version of the policy in force.",
    "recovery": "For a job's decision, the recovery's number.",
    "position": "The entry that was being folded.",
    "by_timer": "True if a timer that fell due before that entry made it.",
    "decision": "The whole decision, as published."
},
"faults": {
    "": "A row for each opening of a fault, hidden or not.",
    "position": "The position of the report that opened it.",
    "level": "Its latest level.",
    "hardware": "False if the policy puts the code down to the running program.",
    "opened_at": "The log time of its opening.",
    "visible_at": "When it took effect; null if it has stayed hidden.",
    "closed_at": "The log time of its closing; null while it is open.",
    "closed_by": "What closed it: a recovery, expiry, a repair or an order.",
    "repeats": "How often it was reported again while open.",
    "hidden_by": "The first filter that hid it, even if it showed later; null if none did.",
    "counted": "Its place in the frequency windows, in words."
},
"outages": {
    "": "A row for each stretch in which live decisions had a node cordoned or isolated, wholly or in part, or the scheduler had it down.",
    "started_at": "When the node went out.",
    "ended_at": "When it came back; null while it is out.",
    "started_seq": "The decision that took it out, or its node_down.",
    "ended_seq": "The decision that brought it back, or its node_up.",
    "reason": "The reason in the decision that took it out.",
    "ended_by": "The actor of the order that brought it back, else the rule.",
    "duration": "Its length; while it lasts, up to clusters.observed_until.",
    "cause": "The first fault codes or rule that kept it out. With none: scheduler, hold, window or routine_check.",
    "routine": "True if it was only a routine check, with no failure."
},
"standing_history": {
    "": "A row for each live standing that a target has had.",
    "action": "release, degrade, cordon or isolate.",
    "until": "When the target got its next standing; null for the current one."
},
"standings": {
    "": "A row for each target whose live standing is not release. For the past, see standings_at(time).",
    "action": "degrade, cordon or isolate.",
    "level": "The fault level that holds it there now.",
    "codes": "The fault codes that hold it there now.",
    "reason": "What holds it there now, in words.",
    "out_since": "When the node went out of service; null if it is in service."
},
"jobs": {
    "": "A row for each job, from its registration to its end. A name that is used again gets another row.",
    "position": "The position of its first job entry.",
    "started_at": "When it was registered.",
    "ended_at": "When it ended; null until then.",
    "state": "running, downgraded, recovering or failed; see ended_at for whether it is over.",
    "health": "Healthy, SubHealthy or UnHealthy, from the faults on its targets.",
    "pods": "How many nodes it is placed on.",
    "ranks": "How many ranks it has.",
    "faulty_ranks": "The ranks that are faulty now, or were at its end.",
    "faulty_nodes": "The nodes of those ranks.",
    "recoveries": "How many recoveries it has had.",
    "owner": "The user of its job entry.",
    "account": "The account of its job entry.",
    "name": "What its owner calls it."
},
"recoveries": {
    "": "A row for each recovery of a job.",
    "job_position": "Joins to jobs.position.",
    "recovery": "1, 2, 3 and so on, within the job.",
    "kind": "fault, sub_health, hot_switch, upgrade or stress_test.",
    "hardware": "True if a hardware fault was among its causes.",
    "opened_at": "When it opened.",
    "ended_at": "When it ended; null while it runs.",
    "outcome": "recovered, job_failed, job_ended, overtaken by a fault, and so on; null while it runs.",
    "time_to_recover": "From opened_at to ended_at, if the outcome is recovered.",
    "ranks": "The faulty ranks.",
    "nodes": "The nodes of those ranks.",
    "steps": "Its decisions in order: time, action, seq, and strategy, scope and outcome where they apply."
},
"notes": {
    "": "Why an entry or a timer did what it did, where no decision says so.",
    "number": "1, 2, 3 and so on, within the cluster.",
    "at": "The log time of what it tells.",
    "position": "The entry that it is about.",
    "kind": "late, hidden, visible, job_to_blame, quarantine, guard, ignored and so on.",
    "job": "The job that it is about, if any. Compare it without regard to case.",
    "text": "The note, in words."
},
"node_reliability": {
    "": "A row for each node that has had a fault or an outage, over the cluster's whole observed time.",
    "faults": "All its faults.",
    "hardware_faults": "Its hardware faults that became visible, above NotHandleFault.",
    "outages": "How often it went out.",
    "time_out": "The sum of its outages.",
    "availability": "The share of the observed time in which it was not out, from 0 to 1.",
    "mtbf": "Mean time between faults: its time in service, divided by hardware_faults.",
    "mttr": "Mean time to repair: the mean length of its outages that have ended, other than routine checks."
},
"code_reliability": {
    "": "A row for each code that has opened a fault, over the cluster's whole observed time.",
    "faults": "The faults with this code.",
    "nodes": "How many nodes had one.",
    "hidden": "How many of them never became visible.",
    "outages": "The outages whose first decision names this code. After a node_down or a routine check, those whose cause it is.",
    "time_out": "The sum of those outages.",
    "availability": "The share of those nodes' observed time that those outages left, from 0 to 1.",
    "mtbf": "Mean time between faults anywhere in the cluster: the observed time, divided by faults.",
    "mttr": "Mean time to repair: from opening to closing, over the faults that have closed."
},
"repairs": {
    "": "A row for each node of each reset, reboot, power cycle, check, campaign's task and call for a person.",
    "seq": "The decision that asked for it.",
    "step": "reset, reboot, power_cycle, verify, run_task, escalate or overdue.",
    "ordered_at": "When it was asked for.",
    "claimed_by": "The executor that claimed the repair.",
    "claimed_at": "When it did.",
    "ended_at": "Null while it is outstanding.",
    "outcome": "done, passed, failed, not_run, timed_out, cancelled, renamed (it goes on under the node's real name), replaced (by a reboot), or lifted (a person is no longer needed).",
    "message": "What the answer or the order said.",
    "figures": "What the answer measured, by name."
},
"figures": {
    "": "A row for each figure that a node's task or check measured.",
    "seq": "The decision that asked for it. The two nodes of a pair share it.",
    "measured_at": "When its answer came.",
    "task": "The task's name; null for a check that had none.",
    "name": "The figure's name.",
    "value": "A rate: more is better.",
    "outcome": "Of that run: passed, failed or not_run."
},
"campaigns": {
    "": "A row for each test or rollout.",
    "name": "Its name, which a later one may use again.",
    "kind": "test or rollout.",
    "task": "The name of what its nodes run.",
    "shadow": "True if it began in shadow mode.",
    "actor": "Who ordered it; null for a sweep.",
    "reason": "Why it was ordered.",
    "started_at": "When it was ordered, or fell due.",
    "finished_at": "Null until it has finished.",
    "nodes": "How many it has.",
    "halts": "Why it halted, for each time that it did.",
    "failed": "The nodes that failed; null until it has finished.",
    "domains": "The domains whose edges failed; null until it has finished.",
    "untested": "The nodes that it left out, or that gave no verdict; null until it has finished."
},
"incidents": {
    "": "A row for each time that one cause hit many nodes of a domain.",
    "incident": "Its number within the cluster.",
    "domain": "What the nodes share, such as leaf=leaf10.",
    "shadow": "True if it was opened in shadow mode alone.",
    "began_at": "When its first fault showed.",
    "opened_at": "When it was recognised.",
    "closed_at": "Null while it is open.",
    "codes": "The fault codes that its nodes shared.",
    "nodes": "All that had such a fault, those that joined later included.",
    "jobs": "The jobs that ran on them.",
    "suspects": "Nodes of the domain that had another hardware fault at the time."
},
"losses": {
    "": "A row for each stretch in which some GPUs did no work. No GPU-hour is in two rows.",
    "since": "When the stretch began.",
    "until": "When it ended; the present, if it goes on.",
    "gpus": "How many. An instance of a GPU is a fraction.",
    "gpu_hours": "gpus times the stretch's length.",
    "node_out": "True if their node was out of service; false for a stopped job's healthy nodes.",
    "planned": "True for holds, windows and stress tests.",
    "cause": "The fault codes that held during it; else crash, hang, slow, scheduler, routine_check, hold, window, stress_test or another rule.",
    "node": "The node that was out, or whose fault stopped the job. Null for a crash or an incident.",
    "job": "The job that stood still on these GPUs, if any.",
    "owner": "That job's user.",
    "account": "That job's account.",
    "assumed": "True if the number of GPUs is not known, and is assumed.",
    "outage_seq": "Joins to outages.started_seq.",
    "recovery_seq": "The first decision of the job's recovery, if it had one.",
    "kind": "out, stopped, hung (before the job's recovery opened) or queued (before the scheduler started it again).",
    "counted_at": "Of hung and queued: when it became known. The review counts all of it in the period that has this moment.",
    "job_position": "Joins to jobs.position."
},
"lost_work": {
    "": "A row for each stretch of a job's work that a stop has cost, or may have. It is in no row of losses.",
    "since": "The last checkpoint; of a failed run, its start or last recovery.",
    "until": "The last progress.",
    "gpus": "How many the job had.",
    "gpu_hours": "gpus times the stretch's length.",
    "kind": "unsaved: done since the last checkpoint. failed: a run that ended in a fault; empty if its checkpoint is known.",
    "counted_at": "When it became known.",
    "planned": "True for a hold or a stress test.",
    "cause": "What stopped the job, as in losses.",
    "node": "The node whose fault stopped it. Null for a crash or an incident.",
    "job": "The job.",
    "job_position": "Joins to jobs.position.",
    "owner": "Its user.",
    "account": "Its account.",
    "assumed": "True if the number of GPUs is not known, and is assumed.",
    "recovery_seq": "The first decision of its recovery, if it had one."
},
"returns": {
    "": "A row for each outage that has ended, and that a fault had a part in or the scheduler began.",
    "node_key": "The node's name in lower case.",
    "started_seq": "Joins to outages.started_seq.",
    "cause": "The fault codes that took it out, else the rule, else scheduler.",
    "fault_at": "When that fault opened, or the node went down if that came first.",
    "returned_at": "When the node was back in service, was retired, or was drained while down.",
    "time_to_return": "From the one to the other. Null if the whole node was retired, or was drained while down.",
    "no_person": "True if nobody was called, gave an order, or answered in the console.",
    "repaired": "True if a reset, reboot or power cycle that was ordered in it was carried out."
},
"events": {
    "": "A row for each event of a node or a job: the notes, and orders, answers, listings and changes of cause.",
    "number": "Its number within the cluster. Negative if an upgrade filled it in.",
    "at": "The log time of what it tells.",
    "position": "The entry that it is about.",
    "kind": "order, answer, listed, alias, cause, or that of a note.",
    "job": "The job that it is about, if any. Compare it without regard to case.",
    "text": "The note, in words.",
    "node_key": "The node's name in lower case; empty for a silence on every node. Filter on this.",
    "data": "The fields of its kind, if that has any."
}
}$json$;
    view_name text;
    column_name text;
BEGIN
    FOR view_name IN SELECT jsonb_object_keys(texts - '*') LOOP
        EXECUTE format('COMMENT ON VIEW audit.%I IS %L', view_name, texts -> view_name ->> '');
        -- Only a new view, so that what an administrator has revoked stays so.
        IF to_regrole('faultledger_audit') IS NOT NULL
           AND (SELECT relacl IS NULL FROM pg_class WHERE oid = ('audit.' || view_name)::regclass) THEN
            EXECUTE format('GRANT SELECT ON audit.%I TO faultledger_audit', view_name);
        END IF;
        FOR column_name IN SELECT attname FROM pg_attribute WHERE attrelid = ('audit.' || view_name)::regclass LOOP
            EXECUTE format('COMMENT ON COLUMN audit.%I.%I IS %L', view_name, column_name,
                           ((texts -> '*') || (texts -> view_name)) ->> column_name);
        END LOOP;
    END LOOP;
END $do$;
