<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's shared-memory segment is smaller than one large cloud, and a best-effort publisher does not
  resend what overflows it. This profile makes the segment 16 MiB: room for two 6 MB clouds, and for three
  such processes in Docker's default /dev/shm. Set it for the process that publishes:
    FASTRTPS_DEFAULT_PROFILES_FILE=<this file>   (from Kilted: FASTDDS_DEFAULT_PROFILES_FILE)
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_segment</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_segment</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
