<?xml version="1.0"?>
<!-- Receive over UDP alone: transport.py says why. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="rc_car_rl" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
    </rtps>
  </participant>
</profiles>
