# Kernel messages that tell of hardware, other than NVIDIA's numbered ones. docs/kernel-logs.md explains the fields,
# and model/catalogue.py says how bad each code is. The first pattern that matches the start of a message decides.
# Each heading names the source files that print the lines. patterns.py spells out <pci> and the like.

# NVIDIA: kernel-open/nvidia/nv-pci.c, osinit.c, kernel_nvlinkcorelib.c
- code: xid-54
  match: '<nvrm>GPU does not have the necessary power cables'
- code: nvidia-init-failed
  unless_after: [xid-54]
  match: '<nvrm>RmInitAdapter failed'
- code: nvidia-init-failed
  unless_after: [xid-79]
  match:
    - 'nvidia: probe of (?P<device><pci>) failed'
    - 'nvidia (?P<device><pci>): probe with driver nvidia failed'
- code: nvidia-init-failed
  unless_after: [xid-79, nvidia-init-failed]
  match:
    - '<nvrm>The NVIDIA probe routine failed'
    - '<nvrm>rm_init_adapter\S* failed'
- code: nvidia-links-lost
  match: '<nvrm>knvlink\w+: (?:Failed to update Rx Detect Link mask|Getting peer\S* postRxDetLinkMask failed)'

# AMD: amdgpu_ras.c, amdgpu_ras_eeprom.c, amdgpu_device.c, amdgpu_job.c, gmc_v9_0.c, kfd_int_process_v9.c
- code: amdgpu-bad-pages
  match: '<amdgpu>(?:Saved bad pages.{0,12} reaches threshold|RAS records:\d+ exceed threshold|This GPU is in BAD status)'
- code: amdgpu-worn
  match: '<amdgpu>RAS records:\d+ exceeds 90%'
- code: amdgpu-uncorrectable
  match:
    - '<amdgpu>uncorrectable hardware error ?\('
    - '<amdgpu>(?:socket: \d+,? (?:die: \d+,? )?)?[1-9]\d* (?:new )?uncorrectable hardware errors detected'
    - '<amdgpu>(?:poison is consumed|RAS poison consumption|GPU reset for \w+ RAS poison consumption)'
- code: amdgpu-corrected
  match: '<amdgpu>(?:socket: \d+,? (?:die: \d+,? )?)?[1-9]\d* (?:new )?(?:correctable|deferred) hardware errors detected'
- code: amdgpu-reset
  match: '<amdgpu>GPU reset begin'
- code: amdgpu-uncorrectable
  recover: true
  match: '<amdgpu>GPU reset ?\(\d+\) succeeded'
- code: amdgpu-reset-failed
  match: '<amdgpu>(?:GPU reset ?\(\d+\) failed|GPU reset end with ret = -|GPU Recovery Failed|ASIC reset failed)'
- code: amdgpu-lost
  match: '<amdgpu>device lost from bus'
- code: amdgpu-init-failed
  unless_after: [amdgpu-bad-pages]
  match:
    - '<amdgpu>(?:Fatal error during GPU init|probe with driver amdgpu failed)'
    - 'amdgpu: probe of (?P<device><pci>) failed'
- code: amdgpu-timeout
  match: '<amdgpu>(?:ring \S+ timeout(?!, but soft recovered)|qcm fence wait loop timeout)'
- code: amdgpu-page-fault
  match: '<amdgpu>\[\w+\] (?:no-retry |retry |VMC )?page fault'

# AWS Neuron
- code: neuron-error
  match: '(?:neuron\S{0,40} )?NEURON_HW_ERR=\w+'

# NICs: mlx5/core/health.c, cmd.c, events.c, en_tx.c; net/sched/sch_generic.c
- code: mlx5-warning
  match: '<mlx5>(?:Health issue observed, High temperature|synd 0x\w+: High temperature|High temperature on sensors)'
- code: mlx5-failed
  match:
    - '<mlx5>(?:device''s health compromised|Fatal error \d+ detected|health recovery (?:failed|flow aborted))'
    - '<mlx5>(?:Health issue observed, |synd 0x\w+: )?unrecoverable hardware error'
- code: mlx5-failed
  recover: true
  match: '<mlx5>health re[cv]overy succee?ded'
- code: mlx5-unresponsive
  unless_after: [mlx5-failed]
  match:
    - '<mlx5>.{0,80}timeout\. Will cause a leak of a command resource'
    - '<mlx5>probe with driver mlx5_core failed'
    - 'mlx5_core: probe of (?P<part><pci>) failed'
- code: mlx5-warning
  match: '<mlx5>(?:Health issue observed|synd 0x|Port module event\[error\]|Port module event.{0,40}High Temperature)'
- code: mlx5-notice
  match: '<mlx5>(?:Link down|Port module event.{0,40}Cable unplugged|Detected insufficient power|ACCESS_REG.{0,40}failed)'
- code: nic-timeout
  match:
    - '<mlx5>(?:TX timeout detected|RX timeout on channel)'
    - '(?:[\w-]+ (?P<part><pci>) \S+: )?NETDEV WATCHDOG: .{0,60}transmit queue \d+ timed out'

# EFA: infiniband/hw/efa/efa_com.c. After a time-out the driver closes the admin queue, and never opens it again.
# Any other error of a command is the device's own answer, as to a job that asks for too much.
- code: efa-unresponsive
  match:
    - '<efa>(?:Admin queue is closed|Wait for completion \(polling\) timeout|Reading register timed out)'
    - '<efa>The device (?:didn''t send any completion|sent a completion but the driver didn''t receive)'
    - '<efa>Failed to process command .{0,80} err -110\b'
    - '<efa>(?:Device isn''t ready|Reset indication didn''t turn|probe with driver efa failed)'
    - 'efa: probe of (?P<part><pci>) failed'

# PCIe: pci/pcie/aer.c, dpc.c, err.c, hotplug/pciehp_ctrl.c. Older kernels write Corrected and Uncorrected.
- code: pcie-fatal
  match:
    - '<pcie>(?:Multiple |PCIe Bus Error: severity=)?Uncorrect(?:ed|able) \(Fatal\)'
    - '(?:dpc \S+ |<pcie>)DPC:? containment event'
- code: pcie-nonfatal
  match: '<pcie>(?:Multiple |PCIe Bus Error: severity=)?Uncorrect(?:ed|able) \(Non-Fatal\)'
- code: pcie-corrected
  match: '<pcie>(?:(?:Multiple )?Correct(?:ed|able) error|PCIe Bus Error: severity=Correct)'
# After a non-fatal error this says only that the driver has no handler, as NVIDIA's has none. The link is still up.
- code: pcie-recovery-failed
  unless_after: [pcie-nonfatal]
  match: '<pcie>[Dd]evice recovery failed'
- code: pcie-fatal
  recover: true
  match: '<pcie>[Dd]evice recovery successful'
- code: pcie-link-down
  match: '(?:pciehp \S+ |<pcie>pciehp: )Slot\(\S+\): (?:Link Down$|Card not present)'

# Machine checks: x86/kernel/cpu/mce/core.c, edac/mce_amd.c, acpi/apei/ghes.c and bert.c, efi/cper.c
# In a bank's status, the first digit holds "uncorrected" and the second "processor context corrupt". No kernel lives
# to poll a record with both, so it is from the last boot.
- code: hardware-last-boot
  match:
    - 'BERT: Error records from previous boot'
    - '<hardware>CPU \d+: Machine Check: \w+ Bank \d+: [abef][2367abef]'
    - '<hardware>CPU:\d+ +\(\S+\) MC\d+_STATUS\[\S{1,4}\|UE\|\S{0,30}PCC'
- code: machine-check
  match:
    - '<hardware>CPU \d+: Machine Check(?: Exception)?: +\w+ Bank \d+: [abef]'
    - '<hardware>CPU:\d+ +\(\S+\) MC\d+_STATUS\[\S{1,4}\|UE\|'
- code: hardware-fatal
  unless_after: [hardware-last-boot]
  match:
    - '<hardware>event severity: fatal'
    - 'Kernel panic - not syncing: (?:Fatal (?:local )?[Mm]achine check|Fatal hardware error|Asynchronous SError)'
- code: hardware-recoverable
  match: '<hardware>event severity: recoverable'
- code: hardware-corrected
  match: '<hardware>(?:event severity: corrected|Machine check events logged|Corrected error|CPU \d+: Machine Check: )'
- code: cpu-throttled
  match: '(?:mce: )?CPU\d+: (?:Core|Package) temperature (?:is )?above threshold'

# Host memory: edac/edac_mc.c, mm/memory-failure.c
- code: memory-uncorrectable
  match:
    - 'EDAC (?P<part>MC\d+): (?:[1-9]\d* )?UE\b'
    - '(?:mce: )?Uncorrected hardware memory error'
    - 'Memory failure: 0x[0-9a-f]+: (?:recovery action|Sending SIGBUS|Killing)'
    - 'MCE 0x[0-9a-f]+: (?:recovery action|Sending SIGBUS|Killing)'
    - 'MCE: Killing .{1,40} due to hardware memory corruption'
- code: memory-corrected
  match: 'EDAC (?P<part>MC\d+): (?:[1-9]\d* )?CE\b'

# Disks: nvme/host/pci.c, core.c and multipath.c, block/blk-mq.c, fs/buffer.c, md/raid*.c
- code: nvme-failed
  match:
    - 'nvme (?P<part>nvme\d+): (?:Disabling device after reset failure|Removing after probe failure)'
    - 'nvme (?P<part>nvme\d+): Device not ready; aborting'
    - 'block (?P<part>nvme\w+): no (?:available path|path available) - failing I/O'
- code: nvme-timeout
  match: 'nvme (?P<part>nvme\d+): (?:controller is down|I/O .{1,80} timeout, (?:reset|disable) controller)'
- code: nvme-slow
  match: 'nvme (?P<part>nvme\d+): I/O .{1,80} timeout, '
- code: disk-error
  match:
    - '(?:blk_update_request: |print_req_error: |end_request: )?(?:I/O|critical \w+) error, dev <disk>'
    - 'Buffer I/O error on dev(?:ice)? <disk>'
- code: raid-failed
  match: 'md/raid\d*:?(?P<part>md\w+): (?:Disk failure on \S+ detected, failing array|Cannot continue operation)'
- code: raid-degraded
  match: 'md/raid\d*:?(?P<part>md\w+): Disk failure on'

# Filesystems: ext4/super.c, xfs/xfs_fsops.c and xfs_log.c, btrfs/messages.c, sunrpc/clnt.c
- code: filesystem-failed
  match:
    - '(?:EXT4-fs|XFS|F2FS-fs) \(<disk>\): .{0,200}(?:Remounting filesystem read-only|Shutting down filesystem)'
    - '^(?:BTRFS: |EXT[34]-fs: )?Remounting filesystem read-only'
    - 'XFS \(<disk>\): Filesystem has been shut down'
    - 'BTRFS info \(device <disk>[^)]{0,20}\): forced readonly'
- code: filesystem-error
  match:
    - '(?:EXT4-fs|BTRFS:?) (?:error|critical) \(device <disk>'
    - 'EXT4-fs \(<disk>\): I/O error while writing superblock'
    - 'XFS \(<disk>\): (?:[Mm]etadata (?:I/O error|corruption|CRC error)|log I/O error|Corruption detected)'
- code: nfs-timeout
  match: 'nfs: server (?P<part>\S{1,200}) not responding'

# The kernel itself: watchdog.c, hung_task.c, rcu/tree_stall.h, mm/oom_kill.c, x86/mm/fault.c
- code: kernel-lockup
  match:
    - '(?:(?:NMI )?watchdog: )?(?:BUG: soft lockup|(?:CPU\d+: )?Watchdog detected hard LOCKUP)'
    - '(?:INFO: )?task .{1,40} blocked for more than'
    - '(?:rcu: )?INFO: rcu_\w+ (?:self-)?detected stall'
- code: kernel-oops
  match: 'BUG: (?:kernel NULL pointer dereference|unable to handle)'
- code: oom-kill
  match: '(?:Memory cgroup o|O)ut of memory: Kill'
